// How an open stream reads, writes and closes.
#include "proxy/net/stream.hpp"

#include <algorithm>
#include <cerrno>

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "proxy/net/connection_limits.hpp"
#include "proxy/net/framing.hpp"
#include "proxy/net/meter.hpp"
#include "proxy/net/opener.hpp"
#include "proxy/net/socket.hpp"
#include "proxy/net/timer.hpp"

namespace freshgate::net {
namespace {

bool is_transient(int error) {
  return error == EAGAIN || error == EINTR;
}

CloseReason closed_by_peer() {
  return {CloseKind::peer_closed, "the peer closed the connection"};
}

CloseReason reason_for(int error) {
  switch (error) {
    case 0:
    case EPIPE:  // Linux's word for a reset that came after the peer's FIN
      return closed_by_peer();
    case ECONNRESET:
      return {CloseKind::reset, "the peer reset the connection"};
    case ETIMEDOUT:
      return {CloseKind::timeout, "the peer stopped answering TCP"};
    default:
      return {CloseKind::path_failed, "the path to the peer failed: " + error_text(error)};
  }
}

}  // namespace

// Opening

// What a stream needs only while it opens or finishes, kept apart so that an open stream stays small.
struct Stream::Transition {
  explicit Transition(Stream& stream) : deadline(stream.loop_, [&stream] { stream.on_deadline(); }) {}

  Timer deadline;
  Millis allowed{};
  std::optional<Opener> opener;
  std::shared_ptr<TlsRound> round;     // nothing is read meanwhile
  std::optional<int> broken_by;        // during that round, whose input may say why
  std::optional<CloseReason> verdict;  // known early, and reported from the timer
};

Stream::Stream(Loop& loop) : loop_(loop) {}

Stream::~Stream() = default;

void StreamRelease::operator()(Stream* stream) const {
  stream->close();
  stream->loop_.defer_delete(std::unique_ptr<Stream>(stream));
}

StreamPtr Stream::connect(Loop& loop, ConnectOptions options, StreamHandler& handler) {
  StreamPtr stream(new Stream(loop));
  stream->handler_ = &handler;
  stream->set_deadline(options.timeout);
  Stream* const self = stream.get();
  Opener& opener = stream->transition_->opener.emplace(
      loop, std::move(options),
      [self](Watcher& socket, const Address& address) { self->on_connected(socket, address); },
      [self](const CloseReason& reason) { self->fail(reason); });
  if (!opener.start()) stream->fail_soon({CloseKind::tls, "too many certificates are waiting to be read"});
  return stream;
}

void Stream::on_connected(Watcher& socket, const Address& address) {
  socket_.adopt(socket, *this);
  peer_ = address;
  meter_ = transition_->opener->options().meter;
  framing_ = transition_->opener->make_framing();
  transition_->opener.reset();
  if (reset_wanted_) apply_linger(true);
  if (meter_) meter_->watch(socket_.fd(), peer_);
  if (!framing_) return become_open();
  state_ = State::handshake;
  unwrap({});
}

void Stream::begin_accepted(std::unique_ptr<Framing> framing, Millis timeout) {
  if (state_ != State::connecting) return;
  if (handler_ == nullptr) return close();
  if (!framing) return become_open();
  framing_ = std::move(framing);
  state_ = State::handshake;
  set_deadline(timeout);
  mark_dirty();
}

bool Stream::in_round() const {
  return transition_ && transition_->round;
}

void Stream::begin_round(std::string_view input) {
  transition_->round = TlsRound::start(loop_, framing_->tls(), input, [this] { end_round(); });
  if (!in_round()) return fail({CloseKind::tls, "too many TLS handshakes are waiting"});
  mark_dirty();
}

void Stream::end_round() {
  const std::shared_ptr<TlsRound> round = std::move(transition_->round);
  const std::optional<int> broken_by = std::exchange(transition_->broken_by, std::nullopt);
  framing_->on_round(*round);
  mark_dirty();
  if (!framing_->needs_round()) unwrap(round->input);
  if (broken_by && socket_.is_open()) on_broken(*broken_by);
}

void Stream::become_open() {
  transition_.reset();
  state_ = State::open;
  mark_dirty();
  handler_->on_open();
}

void Stream::finish(Millis timeout) {
  if (state_ == State::finishing || state_ == State::closed) return;
  if (state_ != State::open)
    return fail_soon({CloseKind::timeout, "the connection was given up before it opened"});
  state_ = State::finishing;
  paused_ = false;
  set_deadline(timeout);
  mark_dirty();
}

void Stream::set_deadline(Millis timeout) {
  if (!transition_) transition_ = std::make_unique<Transition>(*this);
  transition_->allowed = timeout;
  transition_->deadline.start(timeout);
}

// For a failure found within a call from the owner, who must not be called back from there.
void Stream::fail_soon(CloseReason reason) {
  close();
  state_ = State::finishing;
  set_deadline(Millis::zero());
  transition_->verdict = std::move(reason);
}

void Stream::on_deadline() {
  if (transition_->verdict) return fail(CloseReason(*transition_->verdict));
  const std::string within = " within " + std::to_string(transition_->allowed.count()) + " ms";

  std::string text;
  if (state_ == State::finishing) {
    text = "the peer did not close the connection" + within;
  } else if (state_ == State::handshake) {
    text = std::string("the peer did not finish the ") + framing_->handshake_name() + within;
  } else {
    text = transition_->opener->why_late(within);
  }
  reset_wanted_ = true;
  fail({CloseKind::timeout, text});
}

std::optional<PeerCertificate> Stream::peer_certificate() const {
  return framing_ && framing_->tls() != nullptr ? framing_->tls()->peer_certificate() : std::nullopt;
}

std::string Stream::objection_of(const TlsContext& newer) const {
  return framing_->tls()->objection_of(newer);
}

bool Stream::tls_resumed() const {
  return framing_ && framing_->tls() != nullptr && framing_->tls()->resumed();
}

// Reading

void Stream::pause() {
  if (paused_ || state_ == State::finishing) return;
  paused_ = true;
  mark_dirty();
}

void Stream::resume() {
  if (!paused_) return;
  paused_ = false;
  mark_dirty();
}

bool Stream::has_input() const {
  int waiting = 0;
  return socket_.is_open() && ioctl(socket_.fd(), SIOCINQ, &waiting) == 0 && waiting > 0;
}

bool Stream::reading() const {
  return socket_.is_open() && !input_ended_ && (state_ == State::handshake ? !in_round() : !paused_);
}

void Stream::on_ready(unsigned events) {
  if ((events & Watcher::has_failed) != 0) return on_broken(take_socket_error(socket_.fd()));
  if (events != Watcher::readable) {
    if ((events & Watcher::writable) != 0) blocked_ = false;
    if ((events & Watcher::hang_up) != 0) hang_up_seen_ = true;
    mark_dirty();
  }
  if ((events & Watcher::readable) == 0 || !reading()) return;

  // One read a turn is fair to other streams, and the poll tells whether there is more.
  const auto buffer = loop_.read_buffer();
  const ssize_t size = recv(socket_.fd(), buffer.data(), buffer.size(), 0);
  if (size > 0) {
    deliver({buffer.data(), static_cast<std::size_t>(size)});
  } else if (size == 0) {
    on_peer_finished();
  } else if (!is_transient(errno)) {
    on_broken(errno);
  }
}

void Stream::deliver(std::string_view input) {
  if (framing_) return unwrap(input);
  handler_->on_data(input);
}

void Stream::unwrap(std::string_view input) {
  if (framing_->needs_round()) return begin_round(input);
  std::string plain;
  loop_.buffers().lend(plain);
  framing_->receive(input, plain);
  if (state_ == State::handshake || framing_->has_output()) mark_dirty();
  if (state_ == State::handshake && framing_->opened()) become_open();
  if (socket_.is_open() && !plain.empty()) handler_->on_data(plain);
  loop_.buffers().reclaim(plain);

  if (!socket_.is_open()) return;
  if (const auto failure = framing_->failure()) return part(*failure);
  if (framing_->peer_closed()) on_peer_finished();
}

void Stream::on_peer_finished() {
  if (state_ == State::handshake) return fail(framing_->interrupted());
  if (state_ != State::finishing || fin_sent_) return part(closed_by_peer());
  // A peer that has only shut down its own side still gets the rest.
  input_ended_ = true;
  mark_dirty();
}

// What the peer said last, often the reason for the reset, is still in the kernel.
void Stream::on_broken(int error) {
  loop_.turn_again();
  const auto buffer = loop_.read_buffer();
  while (reading()) {
    const ssize_t size = recv(socket_.fd(), buffer.data(), buffer.size(), 0);
    if (size <= 0) break;
    deliver({buffer.data(), static_cast<std::size_t>(size)});
  }
  if (!socket_.is_open()) return;
  if (in_round()) {
    transition_->broken_by = transition_->broken_by.value_or(error);
    hang_up_seen_ = true;
    return mark_dirty();
  }
  CloseReason reason = reason_for(error);
  if (state_ == State::handshake && reason.peer_hung_up()) {
    reason = framing_->interrupted();
  } else if (state_ == State::finishing && reason.kind == CloseKind::peer_closed && !fin_sent_) {
    reason = {CloseKind::reset, "the peer closed the connection before everything was sent"};
  }
  fail(reason);
}

// Writing

std::string& Stream::output() {
  if (output_ended_) {
    take_output(output_.size());
  } else {
    mark_dirty();
  }
  return output_.back(loop_.buffers());
}

std::size_t Stream::pending() const {
  return (output_ended_ ? 0 : output_.size()) + (framing_ ? framing_->wire().size() : 0);
}

void Stream::mark_dirty() {
  if (dirty_ || state_ == State::closed) return;
  dirty_ = true;
  loop_.flush_later(*this);
}

void Stream::take_output(std::size_t count) {
  taken_ += count;
  output_.consume(count, loop_.buffers());
}

void Stream::flush() {
  dirty_ = false;
  if (state_ == State::closed) return;
  if (pending() >= marks_.high) congested_ = true;
  if (socket_.is_open() && !blocked_ && !fin_sent_ && !in_round()) {
    if (const int error = send_pending()) return on_broken(error);
    if (const auto failure = framing_ ? framing_->failure() : std::nullopt) return part(*failure);
  }
  if (pending() > marks_.hard) {
    reset_wanted_ = true;
    return fail({CloseKind::overflow, "the peer does not read: more than " + std::to_string(marks_.hard) +
                                          " bytes are waiting for it"});
  }
  if (!socket_.is_open()) return;
  if (state_ == State::finishing && !fin_sent_ && !blocked_ && pending() == 0) {
    if (framing_ && !output_ended_) {
      framing_->say_farewell();
      mark_dirty();
    } else {
      shutdown(socket_.fd(), SHUT_WR);
      fin_sent_ = true;
    }
    output_ended_ = true;
  }
  if (fin_sent_ && input_ended_) return fail(closed_by_peer());
  update_watch();
  if (congested_ && pending() <= marks_.low) {
    congested_ = false;
    loop_.turn_again();
    handler_->on_drained();
  }
}

int Stream::send_pending() {
  if (!framing_) {
    const std::uint64_t before = wire_sent_;
    const int error = send_from(output_);
    taken_ += wire_sent_ - before;
    return error;
  }
  // Output waits unframed while the kernel is behind, so that it leaves in few, large records.
  if (framing_->wire().empty() && !output_ended_) {
    const std::size_t count = state_ == State::handshake ? 0 : output_.size();
    framing_->seal(output_.unsent().substr(0, count), taken_ + count, wire_sent_);
    take_output(count);
    if (framing_->wants_acknowledgement()) update_acknowledged();
  } else if (!output_ended_ && (!output_.empty() || framing_->owes_reply())) {
    mark_dirty();
  }
  return send_from(framing_->wire());
}

int Stream::send_from(SendBuffer& buffer) {
  if (buffer.empty()) return 0;
  const std::string_view bytes = buffer.unsent();
  const ssize_t sent = send(socket_.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent < 0 && !is_transient(errno)) return errno;
  const std::size_t count = std::max<ssize_t>(sent, 0);
  blocked_ = count < bytes.size();
  wire_sent_ += count;
  buffer.consume(count, loop_.buffers());
  return 0;
}

void Stream::update_watch() {
  unsigned events = blocked_ ? Watcher::writable : 0;
  if (reading()) {
    events |= Watcher::readable;
  } else if (!hang_up_seen_) {
    events |= Watcher::hang_up;  // a descriptor that is watched for nothing reports no reset either
  }
  socket_.watch(events);
}

bool Stream::acknowledged(std::uint64_t position) {
  if (position > acknowledged_ && position <= taken_) update_acknowledged();
  return position <= acknowledged_;
}

std::optional<std::uint64_t> Stream::wire_acknowledged() const {
  int queued = 0;
  if (!socket_.is_open() || ioctl(socket_.fd(), SIOCOUTQ, &queued) != 0) return std::nullopt;
  if (fin_sent_ && queued > 0) --queued;  // the FIN counts as a byte
  return wire_sent_ - std::min<std::uint64_t>(queued, wire_sent_);
}

std::optional<Millis> Stream::resend_timeout() const {
  return socket_.is_open() && !blocked_ ? net::resend_timeout(socket_.fd()) : std::nullopt;
}

void Stream::update_acknowledged() {
  const std::optional<std::uint64_t> wire = wire_acknowledged();
  if (wire) acknowledged_ = std::max(acknowledged_, framing_ ? framing_->acknowledge(*wire) : *wire);
}

// Closing

void Stream::reset_on_close(bool enabled) {
  reset_wanted_ = enabled;
  if (enabled) apply_linger(true);
}

void Stream::apply_linger(bool reset) {
  if (!socket_.is_open() || reset == reset_applied_) return;
  set_reset_on_close(socket_.fd(), reset);
  reset_applied_ = reset;
}

void Stream::reset() {
  reset_wanted_ = true;
  close();
}

void Stream::close() {
  if (state_ == State::closed) return;
  state_ = State::closed;
  if (acknowledged_ < taken_) update_acknowledged();
  apply_linger(reset_wanted_);
  if (meter_ && socket_.is_open()) meter_->forget(socket_.fd());
  socket_.close();
  transition_.reset();
  take_output(output_.size());
  if (framing_) framing_->wire().consume(framing_->wire().size(), loop_.buffers());
  output_ended_ = true;
  congested_ = false;
  if (limits_) limits_->release(peer_);
  limits_.reset();
}

// Closes after one attempt to send the layers' last words: an alert, an HTTP refusal or a close frame.
void Stream::part(const CloseReason& reason) {
  if (framing_ && !output_ended_ && !blocked_) {
    framing_->say_farewell();
    send_from(framing_->wire());
  }
  fail(reason);
}

void Stream::fail(const CloseReason& reason) {
  if (state_ == State::closed) return;
  if (reset_wanted_) update_acknowledged();  // its handler will ask what has got through
  close();
  loop_.turn_again();
  handler_->on_closed(reason);
}

}  // namespace freshgate::net
