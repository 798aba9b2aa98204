// Widens and narrows a spool's window by the delay that its pings meet.
#include "core/link/send_window.hpp"

#include <algorithm>

namespace freshgate::core {
namespace {

constexpr Duration tolerable_delay{200};
constexpr std::uint32_t min_window = 512;
constexpr std::uint32_t max_window = 4U << 20U;

}  // namespace

void SendWindow::note(std::uint64_t bytes, bool at_most_once) {
  sent_.bytes += static_cast<std::uint32_t>(bytes);
  if (at_most_once) ++sent_.at_most_once;
}

SendWindow::Mark SendWindow::end_burst() {
  pinged_bytes_ = sent_.bytes;
  return {sent_.bytes, sent_.at_most_once, window_ == min_window};
}

void SendWindow::confirm(Mark mark, Duration delay) {
  // A delay that even the smallest window meets is the link's, or other traffic's.
  foreign_delay_ = mark.smallest_window ? delay : std::min(foreign_delay_, delay);
  const Duration own_delay = delay - foreign_delay_;
  if (own_delay > 2 * tolerable_delay) {
    window_ = std::max(window_ - window_ / 4, min_window);
  } else if (own_delay < tolerable_delay && on_its_way() >= window_ / 2) {
    window_ = std::min(window_ + std::min(mark.bytes - confirmed_.bytes, window_), max_window);
  }
  confirmed_ = mark;
}

}  // namespace freshgate::core
