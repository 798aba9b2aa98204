// What the wires of a site show: who is connected and subscribed, and which packet carries which message.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "tests/sim/machine.hpp"
#include "tests/sim/protocol_watch.hpp"
#include "tests/sim/site/posts.hpp"

namespace freshgate::sim {

// A device, or the cloud.
struct Party {
  std::size_t logins = 0;        // connections, from their CONNECT on
  std::size_t links = 0;         // from their CONNACK on
  std::size_t clean_starts = 0;  // that have not been answered
  bool subscribed = false;
  Time last_absent{0};
  Time session_ended = -far_future;  // or may have
  Time denial_lost = -far_future;    // the broker's CONNACK that denied the session
  Time purged = -far_future;
  bool status_dropped = false;    // its last "online", or a will since
  Time end_undone = -far_future;  // of its session, by a crash on a full disk
  std::uint64_t new_session_event = 0;
  std::uint64_t login_event = 0;
  std::uint64_t subscribe_event = 0;
  std::uint64_t denial_event = 0;
  bool denial_unheard = false;
  bool spoke_3_1_1 = false;
  std::map<PacketId, Entry*> in_flight;
};

struct SiteLink {
  ProtocolWatch protocol;
  std::optional<std::size_t> party;  // none for an impostor
  bool accepted = false;
  bool clean_start = false;
  Time opened{0};
  std::map<PacketId, Post*> unanswered;
  std::uint64_t written = 0;
  std::vector<Entry*> qos_0;  // written to it
};

struct SiteFacts {
  Posts posts;
  std::map<std::size_t, Party> parties;
  std::vector<Rules> history;
  std::uint64_t event = 1;  // the gateway's events are numbered, to tell which of them the disk knows of
};

}  // namespace freshgate::sim
