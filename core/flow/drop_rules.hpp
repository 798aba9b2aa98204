// Reasons to drop a message that apply wherever it is in its flow. Each returns whether it is gone.
#pragma once

#include <cstdint>
#include <string>

#include "core/flow/message_queue.hpp"
#include "core/model/cancellation.hpp"

namespace freshgate::core {

// In observe mode this only records it.
bool drop_unless_observing(MessageQueue& queue, Position entry, DropReason reason, std::string detail);
bool drop_if_due(MessageQueue& queue, Position entry);
// What does not wait for an absent device.
bool drop_if_not_queued(MessageQueue& queue, Position entry);
bool drop_as_superseded(MessageQueue& queue, Position entry);
bool drop_if_void(MessageQueue& queue, Position entry);

void drop_all_due(MessageQueue& queue);
// With no grace, before a reset that costs their sender its connection too.
void drop_stale_commands(MessageQueue& queue);
// Earlier messages on its topic, in memory and on disk, under `queue: latest`.
void drop_superseded_by(MessageQueue& queue, const Entry& entry);
// The store's answer names `entry` by its number, as `before`.
void ask_for_superseded(MessageQueue& queue, const Entry& entry);
// Those with a number below `before`. Returns how many of them were not stored.
std::uint64_t drop_everything(MessageQueue& queue, DropReason reason, Sequence before);
Cancellation cancel_command(MessageQueue& queue, Position entry);

}  // namespace freshgate::core
