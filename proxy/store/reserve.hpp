// A file that does nothing but take up room, so that there is some to erase with when the disk fills.
#pragma once

#include <cstdint>
#include <string>

#include "proxy/store/files.hpp"

namespace freshgate::store {

class Reserve {
 public:
  explicit Reserve(const std::string& folder);

  // Of the file system, in bytes. One that does not say counts as huge.
  std::int64_t capacity() const { return capacity_; }
  std::int64_t available() const;

  // The file is made once there is a database, and never removed.
  bool exists() const { return file_exists(path_); }

  // What the file should hold, and how far it falls short.
  std::int64_t target() const { return target_; }
  std::int64_t missing() const { return target_ - size_; }

  // A part at a time, since whoever filled the disk may take it too. False when nothing is left.
  bool release_part();
  // Throws Error.
  void refill();

 private:
  std::string folder_;
  std::string path_;
  std::int64_t capacity_;
  std::int64_t target_;
  std::int64_t size_;
};

}  // namespace freshgate::store
