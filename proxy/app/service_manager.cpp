// One datagram for each notification. Not through libsystemd, which adds 1 MB of resident memory, cannot be
// linked statically, and needs a free descriptor for every call.
#include "proxy/app/service_manager.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <string>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace freshgate::app {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void notify_service_manager(std::string_view state) {
  const std::string_view path = environment("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';  // the abstract namespace
  // Kept open, so that running out of descriptors cannot starve the watchdog.
  static const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  sendto(fd, state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

std::optional<std::chrono::milliseconds> watchdog_interval() {
  const std::string_view pid = environment("WATCHDOG_PID");
  if (!pid.empty() && pid != std::to_string(getpid())) return std::nullopt;
  const long long microseconds = std::strtoll(std::string(environment("WATCHDOG_USEC")).c_str(), nullptr, 10);
  if (microseconds <= 0) return std::nullopt;
  return std::chrono::milliseconds(std::max(microseconds / 3000, 1LL));
}

}  // namespace freshgate::app
