// What the gateway keeps on disk. Enum numbers are stored: only append.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codec/packets.hpp"
#include "core/model/journal_records.hpp"
#include "core/model/message.hpp"

namespace freshgate::core {

struct Will {
  std::string topic;
  std::string payload;
  std::string properties;
  codec::QoS qos = codec::QoS::at_most_once;
  bool retain = false;
  bool operator==(const Will&) const = default;
};

// Whether the broker knows of a subscription as it stands here.
enum class Sync : std::uint8_t { done, subscribe, unsubscribe };

struct SubscriptionRecord {
  std::string filter;
  codec::SubscriptionOptions options;
  std::uint32_t identifier = 0;
  Sync sync = Sync::done;
  bool dormant = false;  // kept for a mailbox: the device has not made it again since it logged in
  bool operator==(const SubscriptionRecord&) const = default;
};

// Whom stored state belongs to, beside the upstream and the client id.
struct Identity {
  std::optional<std::string> user_name;
  std::string certificate;  // issuer and subject; empty without one
  bool operator==(const Identity&) const = default;
};

// Stored messages before this one are being dropped, and must not be delivered if a crash interrupts that.
struct Void {
  Sequence before = 0;
  DropReason reason = DropReason::purged;
  bool operator==(const Void&) const = default;
};

struct FlowRecord {
  Sequence void_before = 0;  // the latest Void
  DropReason void_reason = DropReason::purged;
  std::vector<codec::PacketId> withheld;  // QoS 2 exchanges whose PUBREL will never be sent
  bool forgotten = false;                 // the receiver knows nothing of the exchanges that are only on disk
  std::uint64_t repeats = UINT64_MAX;     // see Repeats
  bool heard_since_restore =
      false;  // its sender has nothing left to repeat from before Meta::restored_before
  std::vector<Void> earlier_voids;
  Sequence unretained_before = 0;  // earlier messages have been released, and go without the retain flag
  bool operator==(const FlowRecord&) const = default;
};

enum class Presence : std::uint8_t { away, relaying, cut_off };

// What is to become of `SessionRecord::will` now that its device is away.
enum class WillState : std::uint8_t {
  none,
  due,              // the broker never had it: spool it when its delay has passed
  maybe_published,  // the broker may not have noticed the loss: spool it if the proxy takes the session over
};

// What the gateway makes of a session.
enum class Standing : std::uint8_t {
  regular,      // its device has come back at least once
  first_visit,  // it may never: some devices take a new client id each time
  disposable,   // nobody comes back for an assigned id without a session
  apart,        // no login finds it: it only keeps a spool until an operator decides
  replaced,     // the broker has given it to another identity
  forgotten,    // it is going, with all that it holds
};

// The named states of core/session/, as flags. Each part reads and writes its own members.
struct SessionRecord {
  SessionId id = 0;
  std::string upstream;
  std::string client_id;
  Identity identity;
  std::uint64_t identity_tag = 0;  // new with each identity; state values name their readers by it

  // The last login that the broker accepted.
  bool login_valid = false;
  bool has_password = false;
  std::string password_hash;  // empty until it has been computed
  bool certificate_names_id = false;
  bool enhanced_auth = false;
  codec::Version version = codec::Version::v5;
  bool bridge = false;
  std::uint16_t keep_alive_s = 0;
  std::string connect_properties;
  std::string connack_properties;
  std::optional<Will> will;
  WillState will_state = WillState::none;

  std::uint32_t expiry_s = 0;
  bool present = false;                // a session exists, as far as the device knows
  bool lost = false;                   // the next CONNACK must deny that, so that the device subscribes again
  bool clean_pending = false;          // a Clean Start has yet to reach the broker
  bool hold_stopped = false;           // the session may be someone else's now
  bool subscriptions_unknown = false;  // the session is older than this gateway's knowledge of it
  std::vector<SubscriptionRecord> subscriptions;

  Presence presence = Presence::away;
  bool linked = false;  // an accepted broker connection was open when this was written
  Instant left_at;
  Instant login_ended;
  Instant caught_up = long_ago;  // everything the broker had by then has been received

  std::array<FlowRecord, 2> flows;  // by Direction

  std::uint64_t url_tag = 0;           // of the broker that `caught_up` is about
  bool will_at_broker = false;         // it may be waiting out the Will Delay there
  bool subscriptions_doubted = false;  // an unanswered CONNECT may have begun an empty session

  bool own_login = false;  // the gateway's own session, which has no device
  Standing standing = Standing::regular;
  bool login_unchecked = false;  // it was let in while cut off, and the broker has not accepted it since
  SessionId spool_heir = 0;      // takes over the spool's void messages
  bool mailbox = false;          // the device's own session is clean; this one only collects its mail
  std::string address;           // of its last login
  std::uint16_t port = 0;

  bool operator==(const SessionRecord&) const = default;
};

// A QoS 2 message that has been taken from its sender, whose PUBREL has not come yet.
struct Exchange {
  SessionId session = 0;
  Direction direction = Direction::to_device;
  codec::PacketId packet_id = 0;
  std::uint64_t fingerprint = 0;
  std::vector<SessionId> served;  // while a site has copied it to only some receivers: those
};

struct SeenId {
  SessionId session = 0;
  std::uint64_t fingerprint = 0;
  Instant until;
};

struct StateReader {
  std::uint64_t identity_tag = 0;
  std::uint64_t fingerprint = 0;  // of the last value that the broker delivered to it
  bool operator==(const StateReader&) const = default;
};

// Who retained a value at a site.
enum class Retainer : std::uint8_t { none, device, broker };

// A value in the state cache, which has readers, or a site's retained message, which has a retainer.
struct StateValue {
  std::string upstream;
  std::string topic;
  std::string payload;  // never empty in a kept value
  std::string properties;
  codec::QoS qos = codec::QoS::at_most_once;
  Instant arrived;
  UnixTime arrived_wall;
  Instant deadline = never;
  std::vector<StateReader> readers;
  Retainer retainer = Retainer::none;
  std::string sender;
  bool clock_trusted = true;
  Duration backlog{0};
  Duration stall{0};
  bool operator==(const StateValue&) const = default;
};

struct Drop {
  UnixTime time;
  std::string upstream;
  std::string device;
  Direction direction = Direction::to_device;
  std::string topic;
  std::string rule;
  DropReason reason = DropReason::expired;
  bool observed = false;  // observe mode: it was delivered all the same
  Duration age{0};
  std::string id;
  std::string detail;         // the numbers behind the verdict
  bool age_is_bound = false;  // the age is the most that it can be, not a measurement
  bool command = false;
  bool operator==(const Drop&) const = default;
};

// True by itself, and for one boot only.
struct CaughtUpNote {
  std::uint64_t key = 0;  // of the boot, the broker and the client id
  Duration since_boot{0};
};

struct Boot {
  std::string id;
  Instant start;                          // when its boot-time clock read 0
  std::optional<UnixTime> wall_at_start;  // known once the wall clock has been trusted in that boot
  // Earlier moments belong to earlier boots. It is after `start` where the clock has run on, as in a
  // container.
  Instant entered = long_ago;
  bool operator==(const Boot&) const = default;
};

// A QoS 1 message from the broker.
struct Unacknowledged {
  SessionId session = 0;
  std::uint64_t fingerprint = 0;
  bool operator==(const Unacknowledged&) const = default;
};

struct Meta {
  Sequence next_sequence = 1;
  Instant written_at;
  std::uint64_t policy_fingerprint = 0;     // of the policy that all stored messages have been judged by
  std::vector<Boot> boots;                  // oldest first
  std::optional<Duration> shortest_expiry;  // of the commands that depend on probes
  Instant shortest_expiry_seen_at;
  std::vector<MessageKey> about_to_send;  // marked as sent by this commit, and not written before it
  std::vector<Unacknowledged> about_to_acknowledge;  // stored by this commit, oldest first
  JournalMeta journal;
  Sequence restored_before = 0;  // messages with a lower number have come from a backup
  bool operator==(const Meta&) const = default;
};

}  // namespace freshgate::core
