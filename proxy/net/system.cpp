// The machine's clocks and size, and the process-wide settings that networking needs.
#include "proxy/net/system.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <system_error>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/timex.h>
#include <unistd.h>
#include <uv.h>

namespace freshgate::net {
namespace {

Millis read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Millis(time.tv_nsec / 1'000'000);
}

}  // namespace

Millis boot_now() {
  return read_clock(CLOCK_BOOTTIME);
}

Millis wall_now() {
  return read_clock(CLOCK_REALTIME);
}

std::string boot_id() {
  const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  std::array<char, 36> uuid{};
  const ssize_t size = read(fd, uuid.data(), uuid.size());
  close(fd);
  return size > 0 ? std::string(uuid.data(), size) : std::string();
}

bool clock_synchronised() {
  timex state{};
  if (adjtimex(&state) < 0) return false;
  // As systemd does. STA_UNSYNC only decides whether the kernel sets the RTC, and chrony may never clear it.
  // The bound is at its limit after a boot or a step, and grows back to it in nine hours without a source.
  constexpr long unknown_error_micros = 16'000'000;
  return state.maxerror < unknown_error_micros;
}

std::uint64_t raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

std::uint64_t usable_memory() {
  const std::uint64_t limit = uv_get_constrained_memory();
  return std::min(uv_get_total_memory(), limit == 0 ? UINT64_MAX : limit);
}

std::uint64_t free_disk_space(const std::string& path) {
  struct statvfs disk{};
  return statvfs(path.c_str(), &disk) == 0 ? std::uint64_t{disk.f_bavail} * disk.f_frsize : 0;
}

void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void fill_random(std::span<unsigned char> bytes) {
  // Not RAND_bytes, which would load OpenSSL's providers on a gateway that uses no TLS.
  if (const int error = uv_random(nullptr, nullptr, bytes.data(), bytes.size(), 0, nullptr)) {
    throw std::system_error(-error, std::generic_category(), "cannot get random bytes");
  }
}

std::string error_text(int error) {
  return std::generic_category().message(error);
}

}  // namespace freshgate::net
