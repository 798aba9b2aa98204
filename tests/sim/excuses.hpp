// What the oracle lets pass because no gateway could know better. Each covers one message, and is counted.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace freshgate::sim {

enum class Excuse : std::uint8_t {
  denial_lost,
  denial_lost_of_ended_session,
  drop_only_logged,
  drop_undone,
  login_unwritten,
  notice_without_room,
  clean_start_unwritten,
  marked_sent,
  repeat_of_unknown,
  repeat_ran,
  dropped_anew,
  qos_0_in_dead_connection,
  qos_0_in_dead_gateway,
  later_unproven,
  reboot_without_clock,
  pace_unannounced,
  traffic_or_backlog,
  caught_up_forgotten,
  queues_may_differ,
  twin_returned,
  clean_start_late,
  held_up_at_deadline,
  now_or_never,
  takeover_or_refusal,
  takeovers_or_restart,
  closes_or_refusal,
  will_lost_by_broker,
  gone_without_keep_alive,
  will_needs_password,
  spool_followed_will,
  copy_without_room,
  value_restored,
  echo_after_restart,
  expiry_lost_at_broker,
};

inline constexpr auto excuse_texts = std::to_array<std::string_view>({
    "QoS 2 ran twice: the CONNACK that denied its session was lost, on the way or in a crash",
    "a device is not subscribed: the same, for a session that had ended at the gateway",
    "a drop is only in the log: the gateway died with a stuck disk",
    "a dropped or replaced message came back out of order: the gateway died with a stuck disk",
    "a will is missing: the gateway died before a stuck disk took its login",
    "a notice is missing: the gateway died while it waited for room in the spool",
    "QoS 2 ran twice: the gateway died before a stuck disk took the login that ended its session",
    "unconfirmed but never written: the gateway died between marking it and writing it",
    "unconfirmed but never written: it came with DUP, and its first copy may have gone another way",
    "a first copy is recorded as never sent, but its sender's repeat ran: nothing at QoS 1 ties the two",
    "a first copy is recorded as never sent after its repeat ran: a crash with a stuck disk undid its drop",
    "QoS 0 was lost in a connection that died",
    "QoS 0 was lost in the memory of a gateway that died",
    "a throttled value was resent after a later one: nothing had shown that the later one arrived",
    "an event outlived its deadline: no trusted clock bridged a reboot",
    "a wait may have gone unseen: the broker paces, and its MQTT 3.1.1 CONNACK cannot say so",
    "a command was dropped early: traffic without a pause looked like a full window, or a paced backlog",
    "a command was dropped early: a crash or a new user name left no record of how long the outage was",
    "a command was dropped early: nothing showed that the broker's two addresses share sessions",
    "a duplicate's first copy never ran: it went back to the broker unacknowledged, and ended there",
    "a device missed a command: it had moved when its Clean Start at a cut-off gateway reached the broker",
    "a command stayed in a socket: the gateway was held up at its deadline",
    "a command stayed in a socket: it had an expiry of 0, and TCP needs a moment to confirm it",
    "a moved session was taken back: a bare close also refuses a packet in flight",
    "a moved session was taken back: all connections closed together, as at a restart",
    "a message is recorded as refused: the broker closed on it three times, for other reasons",
    "a will is missing: the broker lost it, in a crash or a takeover",
    "a will is missing: the device vanished, and has no keep-alive",
    "a will waits in the spool, under an alarm: the gateway has no login to send it with",
    "a status is wrong: the device had moved, and its old spool arrived after its will",
    "a site's copy was lost: the disk was full, and the gateway died",
    "a site's value came out of order: its copy had been dropped or lost, and was restored behind the spool",
    "a site's own message came back: MQTT 3.1.1 has no No Local, and the gateway had restarted",
    "a site's retained message came back after its expiry: MQTT 3.1.1 carries none",
});

}  // namespace freshgate::sim
