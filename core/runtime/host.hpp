// What the session machines ask of the world. The program implements it with sockets, a simulator in memory.
// No method here may call back into the gateway before it returns.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/records.hpp"
#include "core/runtime/control.hpp"
#include "policy/access/access.hpp"

namespace freshgate::core {

class Connection;  // the gateway's end of one connection; opaque to the host

// One connection. It stays valid until the gateway calls release(), also after Gateway::on_closed.
class Transport {
 public:
  virtual std::string& output() = 0;                      // append to send
  virtual bool congested() const = 0;                     // Gateway::on_drained follows once it no longer is
  virtual std::uint64_t written() const = 0;              // all bytes ever appended
  virtual bool acknowledged(std::uint64_t position) = 0;  // by the other end's TCP, up to `position`
  virtual std::uint64_t progress() = 0;                   // changes whenever that TCP acknowledges more
  // How long TCP waits before it sends anything again. Empty if it has yet to send something, or is
  // resending.
  virtual std::optional<Duration> resend_timeout() = 0;
  // From now on unacknowledged bytes are discarded if the process dies.
  virtual void discard_on_crash() = 0;
  virtual void pause(bool paused) = 0;
  virtual bool has_input() const = 0;  // that is waiting to be read
  // Sends what is left, ends our direction, and goes on reading until the other end closes.
  virtual void shut_down() = 0;

  enum class Ending : std::uint8_t { flush, reset };
  // The gateway is done with it, and must hear no more of it.
  virtual void release(Ending ending) = 0;

 protected:
  ~Transport() = default;
};

enum class Closure : std::uint8_t {
  closed,               // by the other end, in order
  reset,                // by the other end, abruptly
  failed,               // anything else: no route, a timeout, a TLS error
  no_certificate,       // never opened: the device's own upstream certificate cannot be used
  certificate_refused,  // the other end's TLS refused the certificate that it was shown, or the lack of one
  certificate_revoked,  // the same, and it said that the certificate is revoked
  distrusted,           // by this side, which after a reload no longer accepts the device's certificate
};

inline bool by_other_end(Closure closure) {
  return closure == Closure::closed || closure == Closure::reset;
}

// Where a device's connection came from.
struct ClientInfo {
  std::string address;                  // without the port
  std::optional<std::size_t> upstream;  // if the listener names one
  std::string certificate;              // issuer and subject of a verified certificate
  std::vector<std::string> certificate_names;
  std::optional<policy::CertifiedNames> certified;  // for Access::identify
  std::uint16_t port = 0;
};

struct Destination {
  std::size_t upstream = 0;
  std::size_t url = 0;
  std::string_view client_id;
  bool certificate_names_id = false;  // so the upstream certificate of that id may be used
  bool probe = false;                 // only to learn whether anything listens: TCP is enough
  std::string_view device_address;    // empty if the connection is the gateway's own
  std::uint16_t device_port = 0;
};

enum class Severity : std::uint8_t { debug, info, warning, error };

struct Event {
  Severity severity = Severity::info;
  std::string_view message;  // a fixed phrase
  std::string_view upstream;
  std::string_view device;
  std::string_view detail;
};

enum class DeviceState : std::uint8_t { relaying, holding, cut_off, parked, gone };
constexpr std::string_view name_of(DeviceState state) {
  constexpr std::array<std::string_view, 5> names{"relaying", "holding", "cut_off", "parked", "gone"};
  return names[static_cast<std::size_t>(state)];
}

// What the connections to one upstream have cost since the start, in bytes of IP packets.
struct DataUse {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::optional<std::uint64_t> a_month;  // both ways, in 30 days at the rate of the last `measured_for`
  Duration measured_for{0};
};

using JobId = std::uint64_t;

class Host {
 public:
  // Gateway::on_open or Gateway::on_closed follows, for `connection`.
  virtual Transport& connect(const Destination& destination, Connection& connection) = 0;

  // Gateway::on_hashed follows, with a salted slow hash.
  virtual void hash_password(JobId job, std::string password) = 0;
  // Gateway::on_verified follows.
  virtual void verify_password(JobId job, std::string password, std::string hash) = 0;

  virtual std::uint64_t random() = 0;
  virtual DataUse data_use(std::size_t /*upstream*/) { return {}; }

  virtual void report(const Event& event) = 0;
  // Each message from a device or a broker, so it must be cheap.
  virtual void report_arrival(std::string_view /*device*/, const Message&, const policy::Verdict&) {}
  virtual void report_drop(const Drop& drop, std::string_view payload) = 0;
  virtual void report_control(const ControlEvent& /*event*/) {}
  virtual void report_state(std::string_view device, DeviceState state) = 0;
  // After a commit that added to them.
  virtual void report_stored(std::string_view device, std::uint64_t queued, std::uint64_t spooled) = 0;

 protected:
  ~Host() = default;
};

// Between half of `delay` and all of it.
inline Duration jittered(Host& host, Duration delay) {
  return delay - Duration{host.random() % static_cast<std::uint64_t>(delay.count() / 2 + 1)};
}

}  // namespace freshgate::core
