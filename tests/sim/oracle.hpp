// Judges the gateway by the promises of its design. It reads the wires, the disk and the models, and none of
// the gateway's own reckoning of time.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/ledger.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/plan.hpp"
#include "tests/sim/protocol_watch.hpp"
#include "tests/sim/situations.hpp"
#include "tests/sim/story_audit.hpp"
#include "tests/sim/unseen_time.hpp"

namespace freshgate::sim {

// When each last happened.
struct Incidents {
  Time death = -far_future;    // a crash or a power cut
  Time restart = -far_future;  // those, or a clean stop
  Time reboot = -far_future;
  Time clock_doubt = -far_future;  // the clock was not to be trusted
  Time full = -far_future;         // a queue or the disk
  Time disk_filled = -far_future;
  Time broker_down = -far_future;
  Time uplink_down = -far_future;
};

class Oracle final : public Witness {
 public:
  Oracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations);

  // Enters a message in the ledger, and gives it its topic and payload.
  Entry& compose(Entry entry, std::size_t padding);
  Entry* entry_of(std::string_view payload);

  void on_rules(const Rules& rules) { history_.push_back(rules); }
  void on_disk_filling();
  void on_death();
  void on_purge(std::size_t device) { tracks_[device].purged = engine_.now(); }
  void on_session_created(const std::string& client_id);
  void on_takeover(const std::string& client_id, bool by_gateway);
  // Both for what came through the gateway.
  void on_received(const Letter& letter, bool dup);
  void on_run(const Letter& letter);

  // Whether a CONNACK that denied the broker's session may have been lost, which nobody can detect.
  bool is_confused(std::size_t device) const { return tracks_[device].confused; }
  // Whether the gateway may have died before a login, and with it the will, was on the disk.
  bool may_have_lost_will(std::size_t device) const { return tracks_[device].login_unwritten; }
  bool has_dropped(const std::string& topic) const;
  std::uint64_t commits() const { return commits_; }
  void audit_quotas();
  // Once the world has healed and drained.
  void audit();

  Incidents incidents;
  std::function<void(std::size_t device)> on_session_denied;

 private:
  struct Lane {
    std::map<PacketId, Entry*> in_flight;
    std::vector<const Entry*> received;
    std::map<std::uint64_t, const Entry*> ids;
  };
  struct Track {
    UnseenTime unseen;
    std::array<Lane, 2> lanes;
    std::size_t links = 0;     // of the device, from CONNECT on
    std::size_t accepted = 0;  // from CONNACK on
    std::size_t uplinks = 0;
    std::size_t newest_uplink = 0;
    Time last_absent{0};
    Time logged_in{0};
    Time session_doubt = -far_future;  // when the session last may have ended
    Time purged = -far_future;
    Time subscribed = -far_future;
    Time denial_heard = -far_future;
    Time takeover_heard = far_future;
    bool denial_unheard = false;
    bool confused = false;
    bool login_unwritten = false;
    bool was_reset = false;  // for a command in one of its sockets
    bool taken_over = false;
  };
  struct Link {
    ProtocolWatch protocol;
    Track* track = nullptr;  // null for an impostor
    Time opened{0};
    bool accepted = false;
    bool clean_start = false;
    std::map<PacketId, Entry*> unanswered;
    std::set<PacketId> unfinished;
    std::uint64_t commands_end = 0;  // in the stream
  };

  void on_read(const Hop& hop, const codec::Packet& packet) override;
  void on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) override;
  void on_closed(const Hop& hop, Closure closure) override;
  void on_released(const Hop& hop) override;
  void on_drop(const core::Drop& drop, std::string_view payload) override;
  void on_applied(const core::Batch& batch) override;
  void on_settled() override;

  void watch_fullness();
  void on_connect(const Hop& hop, Link& link, const codec::Connect& connect);
  void on_connack(const Hop& hop, Link& link, const codec::Connack& connack);
  void on_arrival(const Hop& hop, Link& link, const codec::Publish& publish);
  void on_ack_written(const Hop& hop, Link& link, const codec::Ack& ack);
  void hear_takeover(const Hop& hop, Link& link);

  void check_drop(Entry& entry, DropReason reason);
  void check_write(const Hop& hop, Link& link, const codec::Publish& publish);
  void check_deadline(Entry& entry, bool is_resend);
  void check_expiry(const Entry& entry, const codec::Publish& publish);
  void check_queue_mode(const Entry& entry);
  void check_socket(const Entry& entry);
  void check_order(const Entry& entry);
  void check_repeat(const Entry& entry, bool dup);
  void check_notice(std::string_view payload);
  bool is_justified(const Entry& entry, DropReason reason) const;
  bool may_be_lost_to_a_reboot(const Entry& entry) const;
  bool has_twin(const Entry& entry) const;
  void audit_loss(const std::vector<core::Drop>& drops);
  void audit_records(const std::vector<core::Drop>& drops);

  Link& link_of(const Hop& hop);
  Track& track_of(const std::string& client_id) { return tracks_.at(client_id.back() - '0'); }
  Lane& lane_of(const Entry& entry);
  // Under any and under every policy that has been in force since its first arrival.
  bool ever_enforced(const Entry& entry) const;
  bool always_enforced(const Entry& entry) const;
  bool is_live_command(const Entry& entry) const {
    return is_command(entry.sort) && history_.back().enforced();
  }
  bool was_absent_since(const Entry& entry, Time time) const;
  Duration blind_spot() const;
  Duration time_to_store() const { return 2 * plan_.machine.slowest_commit + 10ms; }
  void require(bool holds, std::string_view invariant, const Entry& entry, std::string_view detail);

  Engine& engine_;
  const Plan& plan_;
  Machine& machine_;
  Situations& situations_;
  std::vector<Rules> history_;
  std::deque<Entry> entries_;
  StoryAudit stories_{engine_, machine_, situations_, entries_, history_};
  std::vector<Track> tracks_;
  std::deque<Link> links_;
  // Judged at the end of their event, when the connections that it closed are known.
  std::vector<std::pair<Entry*, DropReason>> new_drops_;
  Time last_drop_ = -far_future;
  std::uint64_t arrivals_ = 0;
  std::uint64_t commits_ = 0;
  bool is_full_ = false;
};

}  // namespace freshgate::sim
