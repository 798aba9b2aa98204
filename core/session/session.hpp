// One client id at one upstream. It joins a DeviceLink and a BrokerLink by two flows, and tells its other
// parts what each link's comings and goings mean for them. Either link may be missing:
//
//                 broker     no broker
//   device        relaying   cut off
//   no device     holding    parked
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/session/arrival.hpp"
#include "core/session/views.hpp"

namespace freshgate::core {

class Session final : public ConnectionOwner {
 public:
  Session(SessionServices& services, UpstreamHealth& upstream, const SessionRecord& record)
      : parts_(services, *this, upstream, record) {}

  SessionId id() const { return parts_.handle.id(); }
  const std::string& client_id() const { return parts_.handle.client_id(); }
  const std::string& upstream_name() const { return parts_.handle.upstream().name; }
  SessionParts& parts() { return parts_; }
  const SessionParts& parts() const { return parts_; }
  SessionHandle& handle() { return parts_.handle; }
  Flows& flows() { return parts_.flows; }
  Credentials& credentials() { return parts_.credentials; }
  const Lifetime& lifetime() const { return parts_.lifetime; }
  const DeviceLink& device() const { return parts_.device; }
  Arrival arrival() { return {parts_, reconnector_}; }
  Reconnector& reconnector() { return reconnector_; }

  // For a session from disk, with the record that it was made from. `may_be_outdated` says that
  // its device may have been let in since, on a full disk.
  void recover(const SessionRecord& record, bool may_be_outdated);
  SessionRecord snapshot();
  void on_reconfigured();
  void stop();
  // Returns whether it has used its turn to connect.
  bool take_turn() { return parts_.local ? parts_.local->take_turn() : reconnector_.take_turn(); }
  bool is_idle() const { return parts_.is_idle(); }
  bool dispensable() const;

  DeviceView view() const { return view_of(parts_); }
  void count_into(StatusView& status) const { core::count_into(status, parts_); }
  void check_invariants() const;

  void step(Alarm& alarm) override;
  void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
  void on_oversize(Connection& connection, const codec::Publish& publish, std::size_t size) override;
  void on_malformed(Connection& connection, const codec::Publish& publish, std::string_view fault) override;
  void on_fault(Connection& connection, const codec::Error& error) override;
  void on_lost(Connection& connection, Closure closure, std::string_view why) override;
  void on_retired() override;

 private:
  Instant forgettable_at() const;
  Instant denies_until() const;
  void move_messages(Alarm& alarm);
  bool has_subscriptions() const { return parts_.lifetime.present() && !parts_.subscriptions.all().empty(); }
  void tend_absence(Alarm& alarm);
  void finish_forgetting();

  SessionParts parts_;
  Reconnector reconnector_{parts_};
};

}  // namespace freshgate::core
