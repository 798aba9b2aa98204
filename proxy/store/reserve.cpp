// Sizes, fills and releases the reserve file.
#include "proxy/store/reserve.hpp"

#include <algorithm>
#include <cerrno>

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

namespace freshgate::store {
namespace {

constexpr std::int64_t smallest_reserve = 128 << 10;
constexpr std::int64_t largest_reserve = 8 << 20;
constexpr std::int64_t parts = 8;
constexpr std::int64_t huge = std::int64_t{1} << 50;

struct Space {
  std::int64_t capacity = huge;
  std::int64_t available = huge;
};

Space space_at(const std::string& folder) {
  struct statvfs status{};
  if (::statvfs(folder.c_str(), &status) != 0 || status.f_blocks == 0) return {};
  const auto bytes = [&](std::uint64_t blocks) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(blocks * status.f_frsize, huge));
  };
  return {bytes(status.f_blocks), bytes(status.f_bavail)};
}

}  // namespace

Reserve::Reserve(const std::string& folder)
    : folder_(folder),
      path_(folder + "/freshgate.reserve"),
      capacity_(space_at(folder).capacity),
      target_(std::clamp(capacity_ / 4, smallest_reserve, largest_reserve)),
      size_(std::min(static_cast<std::int64_t>(file_size(path_)), target_)) {}

std::int64_t Reserve::available() const {
  return space_at(folder_).available;
}

bool Reserve::release_part() {
  const std::int64_t rest = std::max<std::int64_t>(0, size_ - target_ / parts);
  if (size_ == 0 || ::truncate(path_.c_str(), rest) != 0) return false;
  size_ = rest;
  return true;
}

void Reserve::refill() {
  const Descriptor file(path_, O_RDWR | O_CREAT);
  const int number = file.get() < 0 ? errno : ::posix_fallocate(file.get(), 0, target_);
  if (number != 0) {
    // What a failed attempt took is better left to the log.
    if (file.get() >= 0 && ::ftruncate(file.get(), size_) != 0) size_ = 0;
    throw system_failure("cannot reserve room in " + path_, number);
  }
  size_ = target_;
}

}  // namespace freshgate::store
