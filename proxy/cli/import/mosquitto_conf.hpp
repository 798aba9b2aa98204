// A mosquitto.conf with its included files, sorted into sections. Each line remembers what became of it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "util/document/error.hpp"

namespace freshgate::cli {

// No message repeats a value, or a key that is unknown: either might be a password.
struct ConfLine {
  enum class Fate : std::uint8_t { unread, carried, needless, lost };

  // These throw document::Error where Mosquitto would not start either.
  [[noreturn]] void fail(const std::string& problem) const;
  const std::string& text() const;
  // As in Mosquitto, these read one word and ignore the rest.
  std::string word() const;
  bool flag() const;
  std::int64_t number(std::int64_t min, std::int64_t max) const;
  std::string path() const;

  void lose(std::string why);
  void spare(std::string why);

  document::Place place;  // its `path` is the key, if that is known
  std::string key;        // by its present name
  std::string value;
  std::string folder;  // where relative paths start
  Fate fate = Fate::unread;
  std::string remark;
};

// The words of a value, up to a comment.
std::vector<std::string> words_of(std::string_view value);
std::optional<std::int64_t> whole_number(std::string_view word);

class ConfSection {
 public:
  void add(ConfLine& line) { lines_.push_back(&line); }
  bool empty() const { return lines_.empty(); }
  ConfLine& first() const { return *lines_.front(); }

  // The last line with this key, or null.
  ConfLine* find(std::string_view key) const;
  // The same, and it counts as carried over.
  ConfLine* take(std::string_view key) const;
  std::vector<ConfLine*> take_all(std::string_view key) const;
  bool take_flag(std::string_view key) const;
  // Of those lines that have no remark yet.
  void lose_all(const std::string& why) const;

 private:
  std::vector<ConfLine*> lines_;
};

struct MosquittoConf {
  // Throws document::Error.
  explicit MosquittoConf(const std::string& file);
  MosquittoConf(const MosquittoConf&) = delete;
  MosquittoConf& operator=(const MosquittoConf&) = delete;

  std::deque<ConfLine> lines;  // in the order in which Mosquitto reads them
  ConfSection general;
  ConfSection default_listener;  // a listener's keys before any `listener` line
  std::deque<ConfSection> listeners;
  std::deque<ConfSection> bridges;
  bool access_by_listener = false;  // otherwise the keys for it are in `general`
};

}  // namespace freshgate::cli
