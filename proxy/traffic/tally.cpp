// Adds tallies up.
#include "proxy/traffic/tally.hpp"

#include <algorithm>
#include <iterator>

namespace freshgate::traffic {
namespace {

constexpr Duration minute = std::chrono::minutes(1);

}  // namespace

void Rate::add(Instant at, std::uint64_t count) {
  if (at >= start_ + minute) {
    const Instant start = at - at.time_since_epoch() % minute;
    previous_ = start == start_ + minute ? current_ : 0;
    current_ = 0;
    start_ = start;
  }
  if (at >= start_) {
    current_ += count;
  } else if (at >= start_ - minute) {
    previous_ += count;
  }
}

void Rate::add(const Rate& other) {
  add(other.start_, other.current_);
  add(other.start_ - minute, other.previous_);
}

// As if the earlier minute's messages had come evenly.
std::uint64_t Rate::in_last_minute(Instant now) const {
  Rate present = *this;
  present.add(now, 0);
  const auto overlap = static_cast<std::uint64_t>((present.start_ + minute - now).count());
  return present.current_ + (present.previous_ * overlap + minute.count() / 2) / minute.count();
}

void Expiries::add(const Expiries& other) {
  count += other.count;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

void Tally::absorb(Tally&& other) {
  count += other.count;
  retained += other.retained;
  expiries.add(other.expiries);
  rate.add(other.rate);
  last = std::max(last, other.last);
  std::ranges::move(other.samples, std::back_inserter(samples));
}

void Tally::keep_latest_samples(std::size_t most) {
  std::ranges::sort(samples, {}, &Sample::at);
  if (samples.size() > most)
    samples.erase(samples.begin(), samples.end() - static_cast<std::ptrdiff_t>(most));
  samples.shrink_to_fit();
}

const Sample& Tally::latest() const {
  return *std::ranges::max_element(samples.rbegin(), samples.rend(), {}, &Sample::at);
}

}  // namespace freshgate::traffic
