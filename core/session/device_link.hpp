// A session's side towards its device. It needs no broker connection.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/link/topic_aliases.hpp"
#include "core/session/client_profile.hpp"
#include "core/session/flows.hpp"

namespace freshgate::core {

class DeviceLink {
 public:
  // Why a connected device has to go.
  struct Dismissal {
    std::optional<codec::ReasonCode> reason;  // none if its connection has been reset
    std::string_view why;
  };

  DeviceLink(LinkServices& services, SessionHandle& session, const ClientProfile& profile, Flows& flows,
             Instant absent_since)
      : services_(services),
        session_(session),
        profile_(profile),
        flows_(flows),
        state_(Absent{absent_since}) {
    flows.narrator.on_device_left(absent_since);
  }

  bool is_connected() const { return std::holds_alternative<Connected>(state_); }
  Connection* connection() const {
    return is_connected() ? std::get<Connected>(state_).connection.get() : nullptr;
  }
  std::string_view address() const { return is_connected() ? std::string_view(profile_.address) : ""; }
  // Now, for one that is connected.
  Instant absent_since() const {
    return is_connected() ? services_.clock.now() : std::get<Absent>(state_).since;
  }
  void restart_absence() {
    state_ = Absent{services_.clock.now()};
    flows_.narrator.on_device_left(services_.clock.now());
  }

  // Sends CONNACK, with those of `from_broker` that hold for this hop too.
  void attach(std::unique_ptr<Connection> connection, ConnectionOwner& owner, const Login& login,
              bool session_present, codec::Properties from_broker);
  // Before attach(): the CONNACK that follows, and all behind it, waits until this is on disk.
  void answer_after(Ticket ticket) { answer_after_ = ticket; }
  void answer_if_committed(Alarm& alarm);
  // It was to say that there is no session, and the device has gone without it.
  bool missed_denial() const;
  // Its CONNACK, which waits for the disk, says that there was no session.
  bool holds_back_denial() const;
  // Only an MQTT 5 device can be told.
  void send_disconnect(const codec::Disconnect& disconnect);
  void send_disconnect(codec::ReasonCode reason, std::string_view why);
  void detach();

  // Resolves a Topic Alias, and holds the device to the limits that it was told.
  std::optional<codec::Error> accept(codec::Publish& publish, std::string& scratch);
  Screening receive(const codec::Publish& publish);
  std::optional<Dismissal> watch(Alarm& alarm);

  // Handshakes with this session's credentials that have not been answered yet.
  bool is_logging_in() const { return !logins_.empty(); }
  void expect(Actor& handshake);
  void stop_expecting(const Actor& handshake);
  // They wait until no connection of the session's is opening or closing.
  bool any_login_waits() const { return logins_wait_; }
  void let_logins_proceed();

  void check_invariants() const;

 private:
  struct Absent {
    Instant since;
  };
  struct Connected {
    std::unique_ptr<Connection> connection;
    TopicAliases aliases;
    Instant answer_by = never;  // while its CONNACK is held back
    bool session_present = false;
  };

  LinkServices& services_;
  SessionHandle& session_;
  const ClientProfile& profile_;
  Flows& flows_;
  std::variant<Absent, Connected> state_;
  std::vector<Actor*> logins_;  // a device can log in again while its old connection lingers
  Ticket answer_after_ = 0;
  bool logins_wait_ = false;
};

}  // namespace freshgate::core
