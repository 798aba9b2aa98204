// The gateway's notes of when it was last caught up, in shared memory: they survive a crash of the process,
// and wear no flash. Without them, the store's last write is all that a new process knows.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/model/records.hpp"

namespace freshgate::app {

class CaughtUpFile {
 public:
  explicit CaughtUpFile(const std::filesystem::path& state_dir);
  // An orderly end leaves nothing behind, because the store then knows as much.
  ~CaughtUpFile();
  CaughtUpFile(const CaughtUpFile&) = delete;
  CaughtUpFile& operator=(const CaughtUpFile&) = delete;

  std::vector<core::CaughtUpNote> read() const;
  void write(const std::vector<core::CaughtUpNote>& notes) const;

 private:
  std::string name_;
  int fd_;
};

}  // namespace freshgate::app
