// Passes a stream's events to the gateway, and the gateway's wishes to the stream.
#include "proxy/app/connections.hpp"

#include <algorithm>

#include "proxy/log/log.hpp"

namespace freshgate::app {
namespace {

using namespace std::chrono_literals;

// For a last CONNACK or DISCONNECT to arrive.
constexpr net::Millis linger = 5s;
// The gateway has a deadline of its own for an orderly close.
constexpr net::Millis until_told = 24h;
// Each takes milliseconds on a small machine, and messages must not wait for a whole fleet's.
constexpr int certificates_per_turn = 8;
// TLS and WebSocket handshakes explain their own failures.
constexpr const char* scheme_hint =
    " before any answer to plain MQTT: if that port expects TLS or WebSocket, change the URL's scheme";
constexpr const char* proxy_hint =
    "; proxy_protocol is on, so check that the port expects the PROXY protocol";

core::Closure closure_of(const net::CloseReason& reason) {
  if (reason.kind == net::CloseKind::peer_closed || reason.interrupted) return core::Closure::closed;
  if (reason.kind == net::CloseKind::identity) return core::Closure::no_certificate;
  if (reason.objection == net::Objection::refused) return core::Closure::certificate_refused;
  if (reason.objection == net::Objection::revoked) return core::Closure::certificate_revoked;
  return reason.kind == net::CloseKind::reset ? core::Closure::reset : core::Closure::failed;
}

}  // namespace

class Connections::Connection final : public core::Transport, public net::StreamHandler {
 public:
  explicit Connection(Connections& owner) : owner_(owner) {}

  void start(std::list<Connection>::iterator place, net::StreamPtr stream, core::Connection* peer,
             std::optional<std::size_t> upstream) {
    place_ = place;
    stream_ = std::move(stream);
    stream_->set_handler(*this);
    stream_->set_marks(owner_.marks_);
    peer_ = peer;
    if (upstream) upstream_ = static_cast<std::uint16_t>(*upstream);
  }

  void expect_plain_answer() { awaits_plain_answer_ = true; }
  void expect_answer_to_proxy_header() { awaits_proxy_answer_ = true; }
  void set_listener(std::size_t index) { listener_ = static_cast<std::uint16_t>(index); }

  bool is_device_over_tls() const {
    return listener_ && owner_.listener_tls_[*listener_] && stream_->is_open();
  }

  // Ends the connection if its listener would no longer let it in, and says whether it did.
  bool end_if_distrusted() {
    const std::string objection =
        is_device_over_tls() ? stream_->objection_of(*owner_.listener_tls_[*listener_]) : "";
    if (objection.empty()) return false;
    stream_->reset();
    if (peer_ == nullptr) {
      on_closed({net::CloseKind::tls, objection});
      return true;
    }
    log::warn("certificate no longer accepted", {{"address", stream_->peer().host()}, {"detail", objection}});
    gateway().on_closed(*peer_, core::Closure::distrusted, objection, owner_.clocks_.read());
    return true;
  }

  std::string& output() override { return stream_->output(); }
  bool congested() const override { return stream_->congested(); }
  std::uint64_t written() const override { return stream_->written(); }
  bool acknowledged(std::uint64_t position) override { return stream_->acknowledged(position); }
  std::uint64_t progress() override { return stream_->wire_acknowledged().value_or(0); }
  std::optional<core::Duration> resend_timeout() override { return stream_->resend_timeout(); }
  void discard_on_crash() override { stream_->reset_on_close(true); }
  void pause(bool paused) override { paused ? stream_->pause() : stream_->resume(); }
  bool has_input() const override { return stream_->has_input(); }
  void shut_down() override { stream_->finish(until_told); }

  void release(Ending ending) override {
    peer_ = nullptr;
    released_ = true;
    if (ending == Ending::flush && stream_->is_open()) {
      stream_->reset_on_close(false);
      return stream_->finish(linger);
    }
    ending == Ending::reset ? stream_->reset() : stream_->close();
    end();
  }

  void on_open() override {
    if (peer_ != nullptr) return gateway().on_open(*peer_, owner_.clocks_.read());
    if (end_if_distrusted()) return;  // a reload may have come during the handshake
    core::ClientInfo origin{
        .address = stream_->peer().host(), .upstream = upstream_, .port = stream_->peer().port};
    if (std::optional<net::PeerCertificate> certificate = stream_->peer_certificate()) {
      origin.certificate = certificate->issuer + "\n" + certificate->subject;
      origin.certified = {certificate->common_name, certificate->subject};
      origin.certificate_names = std::move(certificate->alt_names);
      origin.certificate_names.push_back(std::move(certificate->common_name));
    }
    peer_ = &gateway().accept(*this, std::move(origin), owner_.clocks_.read());
  }

  void on_data(std::string_view data) override {
    awaits_plain_answer_ = awaits_proxy_answer_ = false;
    if (peer_ != nullptr) gateway().on_data(*peer_, data, owner_.clocks_.read());
  }

  void on_drained() override {
    if (peer_ != nullptr) gateway().on_drained(*peer_, owner_.clocks_.read());
  }

  void on_closed(const net::CloseReason& reason) override {
    const bool hung_up = reason.peer_hung_up();
    if (peer_ != nullptr) {
      const bool snubbed = hung_up && awaits_plain_answer_ && stream_->written() > 0;
      const bool may_reject_header = awaits_proxy_answer_ && reason.kind != net::CloseKind::unreachable;
      return gateway().on_closed(
          *peer_, closure_of(reason),
          reason.text + (snubbed ? scheme_hint : "") + (may_reject_header ? proxy_hint : ""),
          owner_.clocks_.read());
    }
    if (!released_) {
      log::write(hung_up ? log::Level::debug : log::Level::warn, "handshake failed",
                 log::Fields{{"address", stream_->peer().host()}, {"detail", reason.text}});
    }
    end();
  }

 private:
  core::Gateway& gateway() { return *owner_.gateway_; }
  void end() {
    if (owner_.unchecked_ == place_) ++owner_.unchecked_;
    owner_.ended_.splice(owner_.ended_.end(), owner_.open_, place_);
  }

  Connections& owner_;
  std::list<Connection>::iterator place_;
  net::StreamPtr stream_;
  core::Connection* peer_ = nullptr;
  std::optional<std::uint16_t> upstream_;
  std::optional<std::uint16_t> listener_;
  bool released_ = false;
  bool awaits_plain_answer_ = false;
  bool awaits_proxy_answer_ = false;
};

Connections::Connections(net::Loop& loop, MachineClocks& clocks)
    : loop_(loop), clocks_(clocks), unchecked_(open_.end()) {}
Connections::~Connections() = default;

void Connections::set_max_packet_size(std::size_t bytes) {
  // Messages stop at the high mark, and large ones come a piece at a time. The rest is for subscriptions, and
  // for answers that nobody reads.
  constexpr std::size_t for_answers = 512U << 10U;
  marks_.hard = static_cast<std::uint32_t>(
      marks_.high + 2 * std::clamp<std::size_t>(bytes, 768U << 10U, 1U << 20U) + for_answers);
}

void Connections::set_listener_tls(std::vector<net::TlsContextPtr> contexts) {
  listener_tls_ = std::move(contexts);
  unchecked_ = open_.begin();
  checking_.start(0ms);
}

void Connections::check_some_certificates() {
  for (int checked = 0; unchecked_ != open_.end() && checked < certificates_per_turn;) {
    Connection& connection = *unchecked_++;
    if (connection.is_device_over_tls()) ++checked;
    connection.end_if_distrusted();
  }
  if (unchecked_ != open_.end()) checking_.start(1ms);
}

Connections::Connection& Connections::add() {
  return open_.emplace_front(*this);
}

void Connections::accept(net::StreamPtr stream, std::size_t listener, std::optional<std::size_t> upstream) {
  Connection& connection = add();
  connection.set_listener(listener);
  connection.start(open_.begin(), std::move(stream), nullptr, upstream);
}

core::Transport& Connections::connect(net::ConnectOptions options, core::Connection& peer) {
  Connection& connection = add();
  if (!options.tls && !options.websocket) connection.expect_plain_answer();
  if (options.proxy_header) connection.expect_answer_to_proxy_header();
  connection.start(open_.begin(), net::Stream::connect(loop_, std::move(options), connection), &peer,
                   std::nullopt);
  return connection;
}

void Connections::collect() {
  ended_.clear();
}

bool Connections::empty() const {
  return open_.empty();
}

}  // namespace freshgate::app
