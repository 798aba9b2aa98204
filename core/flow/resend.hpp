// When a message is sent again on a new connection to its receiver: with DUP, and in its old order.
// Not if it is a command past its deadline, is QoS 0, has a rule that says `resend: false`, would undo a
// later message, or is QoS 2 and the receiver has lost its session.
#pragma once

#include "core/flow/message_queue.hpp"

namespace freshgate::core {

// The QoS 0 commands that have left the socket.
void finish_sent(MessageQueue& queue);
// The receiver has gone. Whatever is to be sent to it again is stored, and the rest is dropped.
void requeue(MessageQueue& queue);
// The receiver has no session, and so knows nothing of exchanges in progress.
void receiver_forgot(MessageQueue& queue);
// No QoS 2 message is sent again, and their packet ids stay out of use.
void receiver_may_have_forgotten(MessageQueue& queue);

// Each returns whether it is gone.
bool drop_if_unrepeatable(MessageQueue& queue, Position entry);
bool drop_if_exchange_is_lost(MessageQueue& queue, Position entry);
bool drop_if_restored(MessageQueue& queue, Position entry);

}  // namespace freshgate::core
