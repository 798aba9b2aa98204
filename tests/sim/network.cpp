// Moves segments between the two ends of a connection.
#include "tests/sim/network.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::sim {

Socket& Network::connect(Route& route, Socket::Handler& handler, Socket::Listener listener) {
  Socket& near = sockets_.emplace_back(engine_, route);
  Socket& far = sockets_.emplace_back(engine_, route);
  near.other_ = &far;
  far.other_ = &near;
  near.attach(handler);
  near.connecting_ = near.is_near_ = true;
  far.listener_ = std::move(listener);
  near.push(Socket::Kind::syn);
  return near;
}

void Socket::send(std::string_view bytes) {
  sent_ += bytes.size();
  if (dead_ || shut_) return;
  if (is_near_ && route_.bytes_per_second != 0) return trickle(bytes);
  Duration gap = 0ms;
  while (route_.splits && bytes.size() > 1 && engine_.random.chance(35)) {
    const std::size_t size = 1 + engine_.random.below(bytes.size() - 1);
    push(Kind::data, bytes.substr(0, size), gap);
    bytes.remove_prefix(size);
    gap += engine_.random.between(0ms, 1ms);
  }
  if (!bytes.empty()) push(Kind::data, bytes, gap);
}

void Socket::trickle(std::string_view bytes) {
  constexpr std::size_t segment_size = 1400;
  for (std::size_t at = 0; at < bytes.size(); at += segment_size) {
    const std::string_view segment = bytes.substr(at, segment_size);
    const Time start = outbound_.empty() ? engine_.now() : std::max(engine_.now(), outbound_.back().departs);
    push(Kind::data, segment,
         start - engine_.now() + Duration{1000 * segment.size() / route_.bytes_per_second});
  }
}

void Socket::pause(bool paused) {
  paused_ = paused;
  if (!paused && !inbound_.empty()) engine_.after(0ms, [this] { read(); });
}

void Socket::suspend(bool suspended) {
  suspended_ = suspended;
  if (suspended) return;
  engine_.after(0ms, [this] {
    read();
    if (is_open() && !suspended_) handler_->on_acknowledged();
  });
}

void Socket::shut_down() {
  if (!dead_ && !std::exchange(shut_, true)) push(Kind::fin);
}

void Socket::close() {
  const auto is_data = [](const Segment& segment) { return segment.kind == Kind::data; };
  if (connecting_ || std::any_of(inbound_.begin(), inbound_.end(), is_data)) return reset();
  handler_ = nullptr;
  shut_down();
}

void Socket::reset() {
  const bool was_dead = dead_;
  vanish();
  if (!was_dead) push(Kind::reset);
}

void Socket::vanish() {
  handler_ = nullptr;
  dead_ = true;
  inbound_.clear();
  const Time now = engine_.now();
  std::erase_if(outbound_,
                [&](const Segment& segment) { return segment.departs > now || route_.down_until > now; });
}

void Socket::sever(Closure closure) {
  dead_ = true;
  outbound_.clear();
  inbound_.push_back({closure == Closure::reset ? Kind::reset : Kind::failure, engine_.now(), {}});
  engine_.after(0ms, [this] { read(); });
}

void Socket::push(Kind kind, std::string_view bytes, Duration gap) {
  Time departs = engine_.now() + gap;
  if (!outbound_.empty()) departs = std::max(departs, outbound_.back().departs);
  outbound_.push_back({kind, departs, std::string(bytes), received_});
  arm();
}

void Socket::arm() {
  if (outbound_.empty() || std::exchange(armed_, true)) return;
  engine_.at(outbound_.front().departs + route_.delay, [this] { transmit(); });
}

void Socket::transmit() {
  const Time now = engine_.now();
  if (route_.down_until > now) {
    if (dead_) outbound_.clear();
    const Time retry = route_.down_until + engine_.random.between(0ms, 200ms);
    for (Segment& segment : outbound_) segment.departs = std::max(segment.departs, retry);
  }
  while (!outbound_.empty() && outbound_.front().departs + route_.delay <= now) {
    Segment segment = std::move(outbound_.front());
    outbound_.pop_front();
    other_->receive(std::move(segment));
  }
  armed_ = false;
  arm();
}

void Socket::receive(Segment segment) {
  if (segment.kind == Kind::syn) {
    std::exchange(listener_, nullptr)(*this);
    return is_open() ? push(Kind::accept) : reset();
  }
  if (segment.kind == Kind::reset) {
    if (std::exchange(dead_, true)) return;
    outbound_.clear();
  } else if (dead_) {
    return push(Kind::reset);
  } else if (!is_open()) {
    if (segment.kind == Kind::data) reset();
    return;
  }
  received_ += segment.bytes.size();
  if (segment.kind == Kind::data && wants_acknowledgements_)
    acknowledged_ = std::max(acknowledged_, segment.acknowledges);
  if (segment.kind == Kind::data && other_->wants_acknowledgements_) {
    engine_.after(route_.delay, [sender = other_, position = received_] { sender->acknowledge(position); });
  }
  segment.departs = engine_.now();
  inbound_.push_back(std::move(segment));
  read();
}

void Socket::acknowledge(std::uint64_t position) {
  if (dead_ || !is_open()) return;
  if (route_.down_until > engine_.now()) {
    return engine_.at(route_.down_until + route_.delay, [this, position] { acknowledge(position); });
  }
  acknowledged_ = std::max(acknowledged_, position);
  if (!suspended_) handler_->on_acknowledged();
}

void Socket::read() {
  while (is_open() && !paused_ && !suspended_ && !inbound_.empty()) {
    const Segment segment = std::move(inbound_.front());
    inbound_.pop_front();
    input_arrived_ = segment.departs;
    if (segment.kind == Kind::data) {
      handler_->on_data(segment.bytes);
    } else if (segment.kind == Kind::accept) {
      connecting_ = false;
      handler_->on_open();
    } else {
      const bool failed = connecting_ || segment.kind == Kind::failure;
      const Closure ending = segment.kind == Kind::fin ? Closure::closed : Closure::reset;
      inbound_.clear();
      std::exchange(handler_, nullptr)->on_closed(failed ? Closure::failed : ending);
    }
  }
}

}  // namespace freshgate::sim
