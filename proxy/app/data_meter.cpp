// Keeps a sample an hour, and scales what was used since the oldest.
#include "proxy/app/data_meter.hpp"

namespace freshgate::app {
namespace {

using namespace std::chrono_literals;

// The first handshake and replay come once, and would otherwise be taken for the usual rate.
constexpr net::Millis start_up = 15s;

}  // namespace

bool MonthProjection::wants_note(net::Millis now) const {
  return !started_ || now >= (samples_.empty() ? *started_ + start_up : samples_.back().time + 1h);
}

core::DataUse MonthProjection::note(net::Millis now, net::WireBytes bytes) {
  constexpr net::Millis shortest_span = 60s;
  constexpr std::size_t hours_kept = std::size_t{7} * 24;
  constexpr std::chrono::duration<double> month = std::chrono::days(30);

  core::DataUse use{.sent = bytes.sent, .received = bytes.received};
  const std::uint64_t total = bytes.sent + bytes.received;
  if (!started_) started_ = now;
  if (now < *started_ + start_up) return use;
  if (wants_note(now)) samples_.push_back({now, total});
  if (samples_.size() > hours_kept + 1) samples_.pop_front();

  const net::Millis span = now - samples_.front().time;
  if (span < shortest_span) return use;
  use.measured_for = span;
  use.a_month =
      static_cast<std::uint64_t>(static_cast<double>(total - samples_.front().bytes) * (month / span));
  return use;
}

}  // namespace freshgate::app
