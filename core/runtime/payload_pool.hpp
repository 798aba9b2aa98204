// The large payloads that are in memory, each once, however many devices it is for.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/payload.hpp"
#include "core/model/time.hpp"

namespace freshgate::core {

class PayloadPool {
 public:
  // Beyond this, messages wait on disk for their turn.
  static constexpr std::size_t max_kept = 24U << 20U;
  // Beyond this, the disk is not keeping up, and no more are read from the network.
  static constexpr std::size_t max_held = 32U << 20U;

  Payload share(std::string_view bytes);
  void share(Payload& payload);

  std::size_t bytes() const;
  // Whether this one may stay in memory for its receiver. One always may, and so may one that is there for
  // somebody else.
  bool may_keep(const Payload& payload) const;
  bool may_load(const Payload& payload) const;
  bool has_room(std::size_t size) const;

  // Somebody is waiting for room, so a receiver that takes nothing must not hold on to any.
  void note_waiting(Instant now) { waited_at_ = now; }
  bool is_contended(Instant now) const { return now - waited_at_ < std::chrono::seconds(1); }

 private:
  SharedBytes find(std::string_view bytes) const;
  void add(const SharedBytes& bytes);

  std::vector<std::weak_ptr<const std::string>> payloads_;  // a few hundred at most
  Instant waited_at_ = long_ago;
};

}  // namespace freshgate::core
