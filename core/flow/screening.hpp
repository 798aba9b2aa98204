// The verdict on a message that has just arrived: the policy, duplicates, and what cannot wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/flow/message_queue.hpp"

namespace freshgate::core {

struct Screening {
  enum class Result : std::uint8_t { repeat, refused, duplicate, passed };

  Result result = Result::repeat;
  bool objected_to = false;  // by the policy, which in observe mode lets it pass all the same
  bool retain = false;       // as the policy left it
  const policy::Rule* rule = nullptr;
  Instant deadline = never;
  std::optional<Duration> life_to_protect;  // see policy::Verdict
};

// `received` is the packet that brought it, if any. `blocked` says that earlier ones are waiting for room.
Screening screen(MessageQueue& queue, Position entry, const codec::Publish* received, bool blocked,
                 SharedVerdict* shared = nullptr);
// For a message whose payload could not be read, or must not be.
Screening refuse_unread(MessageQueue& queue, Position entry, DropReason reason, std::string detail);

}  // namespace freshgate::core
