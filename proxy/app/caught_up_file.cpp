// The notes are written over each other as they are. Each is true by itself, so a torn write does no harm.
#include "proxy/app/caught_up_file.hpp"

#include <algorithm>
#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/log/log.hpp"
#include "proxy/net/system.hpp"
#include "util/hash.hpp"

namespace freshgate::app {
namespace {

constexpr std::size_t note_size = sizeof(core::CaughtUpNote);

std::string shared_name(const std::filesystem::path& state_dir) {
  const std::string folder = std::filesystem::absolute(state_dir).lexically_normal().string();
  return "/freshgate-" + std::to_string(geteuid()) + "-" + std::to_string(util::Hash64().add(folder).value());
}

}  // namespace

CaughtUpFile::CaughtUpFile(const std::filesystem::path& state_dir)
    : name_(shared_name(state_dir)), fd_(shm_open(name_.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR)) {
  struct stat status{};
  const bool opened = fd_ >= 0 && fstat(fd_, &status) == 0;
  // Anyone can make a file there, and false notes would let old commands through.
  if (opened && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) return;
  log::warn("no shared memory",
            {{"detail", "/dev/shm" + name_ + ": " +
                            (opened ? "another user can write it" : net::error_text(errno)) +
                            "; commands without a timestamp that are sent during a crash will be dropped"}});
  if (fd_ >= 0) close(fd_);
  fd_ = -1;
}

CaughtUpFile::~CaughtUpFile() {
  if (fd_ < 0) return;
  shm_unlink(name_.c_str());
  close(fd_);
}

std::vector<core::CaughtUpNote> CaughtUpFile::read() const {
  std::vector<core::CaughtUpNote> notes(
      static_cast<std::size_t>(std::max<off_t>(lseek(fd_, 0, SEEK_END), 0)) / note_size);
  notes.resize(std::max<ssize_t>(pread(fd_, notes.data(), notes.size() * note_size, 0), 0) / note_size);
  return notes;
}

void CaughtUpFile::write(const std::vector<core::CaughtUpNote>& notes) const {
  if (fd_ < 0 || notes.empty()) return;
  if (pwrite(fd_, notes.data(), notes.size() * note_size, 0) < 0)
    log::debug("shared memory not written", {{"detail", net::error_text(errno)}});
}

}  // namespace freshgate::app
