// The first 100 bytes of a database, read without SQLite, which cannot say what is wrong with them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/store/files.hpp"

namespace freshgate::store {

// None of these is for a database that is open.
class Header {
 public:
  explicit Header(const std::string& path);

  // What no database of ours could have there.
  std::optional<std::string> flaw() const;
  // Of the file without its log, in bytes.
  std::uint64_t stated_size() const;
  // Whatever a log beside the file says.
  std::int64_t stated_application_id() const;

 private:
  friend class MendedHeader;
  std::uint32_t number_at(std::size_t offset) const;
  std::string bytes_;
};

bool is_backup(const std::string& path);
// Syncs the whole file. Throws Error.
void set_application_id(const std::string& path, std::int64_t id);

// While this lives, a flawed header is replaced by a sound one, so that the rest of the file can be read.
class MendedHeader {
 public:
  explicit MendedHeader(const std::string& path);
  ~MendedHeader();
  MendedHeader(const MendedHeader&) = delete;
  MendedHeader& operator=(const MendedHeader&) = delete;

 private:
  bool write(const std::string& bytes) const;

  std::string path_;
  Header found_;
};

}  // namespace freshgate::store
