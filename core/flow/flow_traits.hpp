// All that differs between a device's queue and its spool.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/model/message.hpp"

namespace freshgate::core {

struct FlowTraits {
  Direction direction;
  std::string_view name;

  // Its sender.
  // It resends with the same packet id. A device may have lost its state, and reused the id.
  bool sender_repeats_faithfully;
  // A drop is answered with a failure code. Some brokers disconnect a client that refuses a message.
  bool sender_takes_refusals;
  // It queues out of sight while it waits for acknowledgements, so a slow receiver must not make it wait.
  bool sender_queues_unseen;

  // Its receiver.
  // It may be away, so a rule's `queue` applies, and QoS 0 does not wait. What waits ends with the session.
  bool receiver_is_a_subscriber;
  // It passes QoS 2 on at PUBREL, as Mosquitto does, so anything sent before that would overtake it.
  bool receiver_waits_for_pubrel;
  // The way there is narrow, and shared with pings and live commands.
  bool paced;
  // It may limit its clients by refusing or ignoring messages, which are then sent again.
  bool receiver_throttles;

  // The end at which a site's router stands in place of a connection.
  enum class Router : std::uint8_t { none, sender, receiver } router = Router::none;

  bool holds_copies() const { return router == Router::sender; }
  bool is_inlet() const { return router == Router::receiver; }
};

inline constexpr FlowTraits queue_traits{.direction = Direction::to_device,
                                         .name = "queue",
                                         .sender_repeats_faithfully = true,
                                         .sender_takes_refusals = false,
                                         .sender_queues_unseen = true,
                                         .receiver_is_a_subscriber = true,
                                         .receiver_waits_for_pubrel = false,
                                         .paced = false,
                                         .receiver_throttles = false};

inline constexpr FlowTraits spool_traits{.direction = Direction::from_device,
                                         .name = "spool",
                                         .sender_repeats_faithfully = false,
                                         .sender_takes_refusals = true,
                                         .sender_queues_unseen = false,
                                         .receiver_is_a_subscriber = false,
                                         .receiver_waits_for_pubrel = true,
                                         .paced = true,
                                         .receiver_throttles = true};

constexpr FlowTraits as_inlet(FlowTraits traits) {
  traits.router = FlowTraits::Router::receiver;
  return traits;
}

// Its senders have other receivers too, so they must never be made to wait for this one.
constexpr FlowTraits fed_by_router(FlowTraits traits) {
  traits.router = FlowTraits::Router::sender;
  traits.sender_repeats_faithfully = false;
  traits.sender_takes_refusals = traits.sender_queues_unseen = true;
  return traits;
}

inline constexpr FlowTraits served_queue_traits = fed_by_router(queue_traits);
inline constexpr FlowTraits served_spool_traits = as_inlet(spool_traits);
inline constexpr FlowTraits own_queue_traits = as_inlet(queue_traits);
inline constexpr FlowTraits own_spool_traits = fed_by_router(spool_traits);

}  // namespace freshgate::core
