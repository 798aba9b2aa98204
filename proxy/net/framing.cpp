// Stacks WebSocket and TLS between a stream's bytes and the wire.
#include "proxy/net/framing.hpp"

#include <algorithm>

namespace freshgate::net {

void Checkpoints::add(std::uint64_t position, std::uint64_t wire_position) {
  if (full()) {
    // The oldest stays, so that acknowledgements always have a point to reach.
    for (std::size_t kept = 1; kept < fixed_capacity / 2; ++kept) points_[kept] = points_[2 * kept];
    points_.resize(fixed_capacity / 2);
  }
  points_.push_back({position, wire_position});
}

std::uint64_t Checkpoints::acknowledge(std::uint64_t wire_position) {
  const auto first_open = std::find_if(points_.begin(), points_.end(), [&](const Point& point) {
    return point.wire_position > wire_position;
  });
  const std::uint64_t position = first_open == points_.begin() ? 0 : (first_open - 1)->position;
  points_.erase(points_.begin(), first_open);
  return position;
}

template <typename Step>
void Framing::with_wire(const Step& step) {
  step(wire_.back(pool_));
  wire_.consume(0, pool_);  // returns the buffer if nothing was added
}

template <typename Step>
void Framing::send_frames(const Step& step) {
  if (!tls_) return with_wire(step);
  if (in_tls_handshake()) return;
  std::string frames;
  pool_.lend(frames);
  step(frames);
  with_wire([&](std::string& wire) { tls_->send(frames, wire); });
  pool_.reclaim(frames);
}

void Framing::on_round(TlsRound& round) {
  tls_->on_shaken(std::move(round.status));
  with_wire([&](std::string& wire) { wire += round.wire; });
}

void Framing::receive(std::string_view input, std::string& plain) {
  if (!tls_) return websocket_->receive(input, plain);
  if (!websocket_) return with_wire([&](std::string& wire) { tls_->receive(input, plain, wire); });
  std::string frames;
  pool_.lend(frames);
  with_wire([&](std::string& wire) { tls_->receive(input, frames, wire); });
  websocket_->receive(frames, plain);
  pool_.reclaim(frames);
}

void Framing::seal(std::string_view plain, std::uint64_t position, std::uint64_t wire_sent) {
  if (websocket_) {
    send_frames([&](std::string& frames) { websocket_->send(plain, frames); });
  } else {
    with_wire([&](std::string& wire) { tls_->send(plain, wire); });
  }
  if (!plain.empty() && !wire_.empty()) checkpoints_.add(position, wire_sent + wire_.size());
}

void Framing::say_farewell() {
  if (websocket_) send_frames([&](std::string& frames) { websocket_->close(frames); });
  if (tls_) with_wire([&](std::string& wire) { tls_->close(wire); });
}

bool Framing::peer_closed() const {
  return (tls_ && tls_->status().peer_closed) || (websocket_ && websocket_->status().peer_closed);
}

std::optional<CloseReason> Framing::failure() const {
  if (tls_ && !tls_->status().failure.empty()) {
    return CloseReason{CloseKind::tls, tls_->status().failure, tls_->status().objection};
  }
  if (websocket_ && !websocket_->status().failure.empty()) {
    return CloseReason{CloseKind::websocket, websocket_->status().failure};
  }
  return std::nullopt;
}

CloseReason Framing::interrupted() const {
  const std::string text = std::string("the peer closed the connection during the ") + handshake_name();
  if (in_tls_handshake()) {
    return {.kind = CloseKind::tls,
            .text = text + ": check that both sides use TLS on this port, and trust each other",
            .interrupted = true};
  }
  return {.kind = CloseKind::websocket,
          .text = text + ": check that both sides use WebSocket on this port",
          .interrupted = true};
}

}  // namespace freshgate::net
