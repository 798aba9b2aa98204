// Judges the gateway by the promises of its design. It reads the wires, the disk and the models, and none of
// the gateway's own reckoning of time.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tests/sim/judge.hpp"
#include "tests/sim/ledger.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/plan.hpp"
#include "tests/sim/protocol_watch.hpp"
#include "tests/sim/situations.hpp"
#include "tests/sim/story_audit.hpp"

namespace freshgate::sim {

class Oracle final : public Judge {
 public:
  Oracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations);

  // Enters a message in the ledger, and gives it its topic and payload.
  Entry& compose(Entry entry, std::size_t padding);
  Entry* entry_of(std::string_view payload);

  void on_rules(const Rules& rules) override;
  void on_death() override;
  Entry* entry_in(const core::MessageKey& row) override {
    return rows_.contains(row) ? rows_.at(row) : nullptr;
  }
  void on_purge(std::size_t device) override { tracks_[device].purged = engine_.now(); }
  void on_release(std::size_t device) { tracks_[device].released = engine_.now(); }
  void on_session_created(const std::string& client_id);
  void on_takeover(const std::string& client_id, bool by_gateway);
  // Both for what came through the gateway.
  void on_received(const Letter& letter, bool dup);
  void on_run(const Letter& letter);

  // Whether the gateway died while the device's last login, and with it the will, waited for a full disk.
  bool lost_login(std::size_t device) const { return tracks_[device].login_lost; }
  bool lost_denial(std::size_t device) const { return tracks_[device].denial_lost > 0ms; }

  // Whether the gateway started the session afresh while the device had it at the broker.
  bool wiped_moved_session(std::size_t device) const { return tracks_[device].wiped_moved; }

  bool has_link(std::size_t device) const { return tracks_[device].accepted > 0; }
  // Whether its last "online", or a will since, has a drop record, or the device was told that the broker
  // refused it.
  bool dropped_status(std::size_t device) const { return tracks_[device].status_dropped; }

  // Once the world has healed and drained.
  void audit();

 private:
  struct Lane {
    std::map<PacketId, Entry*> in_flight;
    std::vector<const Entry*> received;
    std::map<std::uint64_t, const Entry*> ids;
    std::vector<Entry*> unwritten_qos_0;  // that nothing has passed yet
  };
  struct Track {
    std::array<Lane, 2> lanes;
    std::size_t links = 0;     // of the device, from CONNECT on
    std::size_t accepted = 0;  // from CONNACK on
    std::size_t uplinks = 0;
    std::size_t newest_uplink = 0;
    Time last_absent{0};
    Time logged_in{0};
    Time linked{0};                    // to the broker
    Time session_doubt = -far_future;  // when the session last may have ended
    Time purged = -far_future;
    Time released = -far_future;
    Time renamed = -far_future;
    std::string user_name;         // that the broker last accepted
    std::string device_user_name;  // under which the device was last let in
    Time subscribed = -far_future;

    Time denial_lost = -far_future;
    std::uint64_t denial_event = 0;
    std::uint64_t login_event = 0;
    std::uint64_t new_session_event = 0;  // as the device was told
    Time end_undone = -far_future;        // of its session, by a crash on a full disk
    Time takeover_heard = far_future;
    Time uplink_closed = -far_future;
    bool denial_unheard = false;
    bool owes_clean_start = false;  // which the device asked for while the gateway was cut off
    bool wiped_moved = false;

    bool login_lost = false;
    bool status_dropped = false;
    bool takeover_unclear = false;
    bool closed_with_all = false;
    bool was_reset = false;  // for a command in one of its sockets
    bool taken_over = false;
  };
  struct Link {
    ProtocolWatch protocol;
    Track* track = nullptr;  // null for an impostor
    Time opened{0};
    std::string user_name;
    bool accepted = false;
    bool clean_start = false;
    Time last_publish = -far_future;
    Time last_qos_0 = -far_future - 1ms;
    std::map<PacketId, Entry*> unanswered;

    std::uint64_t written = 0;
    std::uint64_t commands_end = 0;  // in the stream
    std::vector<Entry*> qos_0;       // written to it
  };

  void on_read(const Hop& hop, const codec::Packet& packet) override;
  void on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) override;
  void on_closed(const Hop& hop, Closure closure) override;
  void on_released(const Hop& hop) override;
  void on_drop(const core::Drop& drop, std::string_view payload) override;
  void on_batch_taken() override;
  void on_applied(const core::Batch& batch) override;
  void on_settled() override;

  void watch_fullness();
  void on_connect(const Hop& hop, Link& link, const codec::Connect& connect);
  void on_connack(const Hop& hop, Link& link, const codec::Connack& connack);
  void on_arrival(const Hop& hop, Link& link, const codec::Publish& publish);
  void on_ack_written(const Hop& hop, Link& link, const codec::Ack& ack);
  void hear_takeover(const Hop& hop, Link& link);

  void check_drop(Entry& entry, core::Drop record);
  void check_write(const Hop& hop, Link& link, const codec::Publish& publish);
  void check_identity(const Entry& entry, const Link& link);
  void check_deadline(Entry& entry, bool is_resend);
  void check_expiry(const Entry& entry, const codec::Publish& publish);
  void check_queue_mode(const Entry& entry);
  void check_socket(const Entry& entry);
  void check_order(const Entry& entry);
  void check_repeat(const Entry& entry, bool dup);
  Entry& subject_of_notice(std::string_view payload);
  void check_notice(std::string_view payload);
  bool is_justified(const Entry& entry, DropReason reason, bool too_old) const;
  bool may_have_run(const Entry& entry) const;
  bool is_unwritten(std::uint64_t event) const { return event > durable_event_; }
  bool may_be_lost_to_a_reboot(const Entry& entry) const;
  bool has_twin(const Entry& entry) const;
  bool twin_is_accounted_for(const Entry& entry) const;
  void audit_loss(const std::vector<core::Drop>& drops);
  void audit_records(const std::vector<core::Drop>& drops);

  const Entry* subject_of(const store::Story& story, std::size_t serial) const;
  Link& link_of(const Hop& hop);
  Track& track_of(const std::string& client_id) { return tracks_.at(client_id.back() - '0'); }
  TrueAge::Way& way_of(const Track& track) { return age.ways[&track - tracks_.data()]; }
  Lane& lane_of(const Entry& entry);
  // Under any and under every policy that has been in force since its first arrival.
  bool ever_enforced(const Entry& entry) const;
  bool always_enforced(const Entry& entry) const;
  bool is_live_command(const Entry& entry) const {
    return is_command(entry.sort) && history_.back().enforced();
  }

  bool had_outage() const;
  bool was_absent_since(const Entry& entry, Time time) const;

  bool excuse(Excuse excuse, bool applies) const { return situations_.excuse(excuse, applies); }
  void require(bool holds, std::string_view invariant, const Entry& entry, std::string_view detail);

  Engine& engine_;
  const Plan& plan_;
  Machine& machine_;
  Situations& situations_;
  std::vector<Rules> history_;
  std::deque<Entry> entries_;
  StoryAudit stories_{engine_, machine_, situations_, history_, std::bind_front(&Oracle::subject_of, this)};
  std::vector<Track> tracks_;
  std::deque<Link> links_;
  // Judged at the end of their event, when the connections that it closed are known.
  std::vector<std::pair<Entry*, core::Drop>> new_drops_;
  Time last_drop_ = -far_future;
  std::uint64_t arrivals_ = 0;

  // The gateway's events are numbered, to tell which of them the disk knows of.
  std::uint64_t event_ = 1;
  std::uint64_t taken_event_ = 0;
  std::uint64_t durable_event_ = 0;
  std::map<core::MessageKey, Entry*> rows_;
  bool is_full_ = false;
};

}  // namespace freshgate::sim
