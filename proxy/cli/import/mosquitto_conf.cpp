// Reads the files as Mosquitto 2 does.
#include "proxy/cli/import/mosquitto_conf.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>

#include "codec/topic.hpp"
#include "policy/access/lines.hpp"
#include "proxy/cli/import/mosquitto_keys.hpp"
#include "proxy/config/parse.hpp"
#include "proxy/config/site.hpp"
#include "util/text.hpp"

namespace freshgate::cli {
namespace {

constexpr std::size_t max_conf_lines = 100'000;

// Letters in alphabetical order, each capital before its small letter.
bool is_read_before(const std::string& one, const std::string& other) {
  const auto rank = [](unsigned char byte) {
    return byte >= 'a' && byte <= 'z' ? 2 * (byte - 'a' + 'A') + 1 : 2 * byte;
  };
  return std::ranges::lexicographical_compare(one, other, {}, rank, rank);
}

std::vector<std::string> files_included_by(ConfLine& line) {
  const std::string folder = line.path();
  std::error_code error;
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".conf") files.push_back(entry.path().string());
  }
  line.fate = ConfLine::Fate::carried;
  if (error == std::errc::no_such_file_or_directory) {
    line.lose("there is no " + folder + " here, so whatever its files say is MISSING");
  } else if (error) {
    line.fail("cannot read " + folder + ": " + error.message());
  }
  std::ranges::sort(files, is_read_before);
  return files;
}

// Each file begins outside any listener or bridge.
class ConfFileReader {
 public:
  enum class Role : std::uint8_t { main, included };

  ConfFileReader(MosquittoConf& conf, std::string folder, Role role)
      : conf_(conf), folder_(std::move(folder)), role_(role) {}

  void read(const std::string& path) {
    const policy::TextFile file = config::read_text_file(path);
    for (const policy::Line& line : policy::lines_of(file)) {
      if (conf_.lines.size() == max_conf_lines)
        throw document::Error(line.place, "there are more than 100,000 settings");
      std::string_view value = line.text;
      const std::string_view key = policy::take_word(value);
      sort_in(conf_.lines.emplace_back(ConfLine{
          .place = line.place, .key = std::string(key), .value = std::string(value), .folder = folder_}));
    }
  }

 private:
  void sort_in(ConfLine& line) {
    const MosquittoKey* key = find_mosquitto_key(line.key);
    if (key == nullptr) return line.lose(describe_unknown_key(line.key));
    line.place.path = key->name;
    line.key = key->present_name();
    if (line.key == "include_dir") return include(line);
    if (line.key == "listener") listener_ = &conf_.listeners.emplace_back();
    if (line.key == "connection") bridge_ = &conf_.bridges.emplace_back();
    if (line.key == "per_listener_settings") {
      conf_.access_by_listener = line.flag();
      line.fate = ConfLine::Fate::carried;
    }
    ConfSection* section = section_for(key->scope);
    if (section == nullptr) return line.lose("no `connection` line stands before it in its file");
    section->add(line);
  }

  ConfSection* section_for(KeyScope scope) const {
    if (scope == KeyScope::bridge) return bridge_;
    const bool of_listener =
        scope == KeyScope::listener || (scope == KeyScope::access && conf_.access_by_listener);
    if (scope == KeyScope::default_listener) return &conf_.default_listener;
    return of_listener ? listener_ : &conf_.general;
  }

  void include(ConfLine& line) {
    if (role_ == Role::included) return line.spare("Mosquitto ignores it in an included file");
    for (const std::string& file : files_included_by(line))
      ConfFileReader(conf_, folder_, Role::included).read(file);
  }

  MosquittoConf& conf_;
  std::string folder_;
  Role role_;
  ConfSection* listener_ = &conf_.default_listener;
  ConfSection* bridge_ = nullptr;
};

}  // namespace

void ConfLine::fail(const std::string& problem) const {
  throw document::Error(place, problem);
}

const std::string& ConfLine::text() const {
  if (value.empty()) fail("the value is missing");
  if (!codec::is_valid_string(value)) fail("the value is not UTF-8, or is too long; save the file as UTF-8");
  return value;
}

std::string ConfLine::word() const {
  if (value.empty()) fail("the value is missing");
  return value.substr(0, value.find_first_of(" \t"));
}

bool ConfLine::flag() const {
  const std::string said = word();
  if (said != "true" && said != "false" && said != "1" && said != "0")
    fail("the value must be true or false");
  return said == "true" || said == "1";
}

std::int64_t ConfLine::number(std::int64_t min, std::int64_t max) const {
  const std::optional<std::int64_t> said = whole_number(word());
  if (!said || *said < min || *said > max)
    fail("the value must be a whole number from " + std::to_string(min) + " to " + std::to_string(max));
  return *said;
}

std::string ConfLine::path() const {
  return config::join_path(folder, text());
}

void ConfLine::lose(std::string why) {
  fate = Fate::lost;
  remark = std::move(why);
}

void ConfLine::spare(std::string why) {
  fate = Fate::needless;
  remark = std::move(why);
}

std::vector<std::string> words_of(std::string_view value) {
  std::vector<std::string> words;
  while (!value.empty() && !value.starts_with('#')) words.emplace_back(policy::take_word(value));
  return words;
}

std::optional<std::int64_t> whole_number(std::string_view word) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc{} && end == word.end() ? std::optional(number) : std::nullopt;
}

ConfLine* ConfSection::find(std::string_view key) const {
  const auto last =
      std::find_if(lines_.rbegin(), lines_.rend(), [&](const ConfLine* line) { return line->key == key; });
  return last == lines_.rend() ? nullptr : *last;
}

ConfLine* ConfSection::take(std::string_view key) const {
  const std::vector<ConfLine*> all = take_all(key);
  if (all.empty()) return nullptr;
  for (ConfLine* line : all) {
    if (line->value != all.back()->value) line->lose("a later line says otherwise");
  }
  return all.back();
}

std::vector<ConfLine*> ConfSection::take_all(std::string_view key) const {
  std::vector<ConfLine*> found;
  for (ConfLine* line : lines_) {
    if (line->key != key) continue;
    if (line->fate == ConfLine::Fate::unread) line->fate = ConfLine::Fate::carried;
    found.push_back(line);
  }
  return found;
}

bool ConfSection::take_flag(std::string_view key) const {
  const ConfLine* line = take(key);
  return line != nullptr && line->flag();
}

void ConfSection::lose_all(const std::string& why) const {
  for (ConfLine* line : lines_) {
    if (line->remark.empty()) line->lose(why);
  }
}

MosquittoConf::MosquittoConf(const std::string& file) {
  ConfFileReader(*this, config::folder_of(file), ConfFileReader::Role::main).read(file);
}

}  // namespace freshgate::cli
