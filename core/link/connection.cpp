// Reads packets from one connection, within the bounds on unfinished input.
#include "core/link/connection.hpp"

#include <bit>
#include <utility>
#include <variant>

#include "codec/decode.hpp"
#include "core/link/large_output.hpp"
#include "core/link/outgoing_aliases.hpp"
#include "core/link/oversize.hpp"
#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

using codec::ReasonCode;

// Before MQTT 5 nobody says how much may be in flight. Mosquitto refuses more than 20 at QoS 2.
constexpr std::size_t old_window_qos_2 = 20;
constexpr std::size_t old_window_qos_1 = 256;
// For all connections together. A small amount is always welcome. A login makes several copies of its input.
constexpr std::size_t max_device_input = 24U << 20U;
constexpr std::size_t max_login_input = 8U << 20U;
constexpr std::size_t small_input = 4096;
// One read can hold thousands of packets. The owner's bounds apply only when it takes a step.
constexpr std::size_t packets_per_step = 128;

}  // namespace

// The rest of a read. Its step follows the owner's, which may have paused the connection.
class Connection::Unread final : public Actor {
 public:
  Unread(Connection& connection, std::string_view bytes)
      : connection_(connection), bytes_(bytes), rest_(bytes_) {}

  std::string_view& rest() { return rest_; }
  void append(std::string_view more) { rest_ = bytes_ = std::string(rest_).append(more); }
  void step(Alarm& /*alarm*/) override {
    if (!connection_.paused_) connection_.read_on(packets_per_step);
  }

 private:
  Connection& connection_;
  std::string bytes_;
  std::string_view rest_;
};

Connection::Connection(LinkServices& services, ConnectionOwner& owner, Transport& device)
    : services_(services),
      owner_(&owner),
      transport_(&device),
      last_heard_(now()),
      input_limit_(static_cast<std::uint32_t>(services.limits.max_packet_size)),
      sender_(codec::Sender::client) {
  services.hold_ups.on_opened();
}

Connection::Connection(LinkServices& services, ConnectionOwner& owner, const Destination& broker)
    : services_(services),
      owner_(&owner),
      last_heard_(now()),
      dialled_at_(now()),
      input_limit_(static_cast<std::uint32_t>(services.limits.max_packet_size)),
      sender_(codec::Sender::server) {
  transport_ = &services.host.connect(broker, *this);
  services.hold_ups.on_opened();
}

Connection::~Connection() {
  leave_budget();
  release(Transport::Ending::reset);
}

void Connection::opened() {
  services_.scheduler.touch(*owner_);
  owner_->on_open(*this);
}

void Connection::send(const codec::Publish& publish, const Payload& payload) {
  if (transport_ == nullptr || large_output_ ||
      payload.size() + publish.properties.bytes().size() < Payload::large)
    return send(publish);
  std::string head;
  codec::encode_head(publish, version_, head);
  large_output_ = std::make_unique<LargeOutput>(*transport_, std::move(head), payload);
  transport_ = large_output_.get();
  pump_large_output();
}

void Connection::pump_large_output() {
  if (!large_output_ || !large_output_->pump()) return;
  transport_ = &large_output_->inner();
  large_output_.reset();
}

void Connection::drained() {
  pump_large_output();
  services_.scheduler.touch(*owner_);
}

void Connection::closed(Closure closure, std::string_view why) {
  if (unread_) read_on(SIZE_MAX);
  if (transport_ == nullptr) return;  // the owner has already ended it
  release(Transport::Ending::reset);
  services_.scheduler.touch(*owner_);
  owner_->on_lost(*this, closure, why);
}

void Connection::feed(std::string_view bytes) {
  last_heard_ = now();
  unread_since_ = std::min(unread_since_, std::max(services_.hold_ups.since(), dialled_at_));
  if (unread_) return unread_->append(bytes);
  read(bytes, packets_per_step);
  if (deaf_ || bytes.empty()) return notice_empty_socket();
  unread_ = std::make_unique<Unread>(*this, bytes);
  services_.scheduler.touch(*unread_);
}

void Connection::read_on(std::size_t max_packets) {
  Unread& unread = *unread_;
  read(unread.rest(), max_packets);
  if (!deaf_ && !unread.rest().empty()) return services_.scheduler.touch(unread);
  services_.scheduler.retire(std::move(unread_));
  notice_empty_socket();
}

void Connection::notice_empty_socket() {
  if (unread_since_ == never || paused() || unread_ || transport_ == nullptr) return;
  if (!transport_->has_input()) unread_since_ = never;
}

void Connection::read(std::string_view& bytes, std::size_t max_packets) {
  for (std::size_t count = 0; !deaf_ && (!oversize_ || skip_oversize(bytes)); ++count) {
    if (count >= max_packets && !bytes.empty()) break;
    const codec::Framer::Step step = framer_.next(bytes, input_limit_);
    if (!step.error) {
      if (step.frame.empty()) break;
      if (turn_) {
        services_.scheduler.retire(std::move(turn_));
        apply_pause();
      }
      dispatch(step.frame);
    } else if (step.error->code == ReasonCode::packet_too_large && sender_ == codec::Sender::server) {
      // Closing would only make the broker send it again.
      oversize_ = std::make_unique<Oversize>(framer_.take_buffered());
    } else {
      fail(*step.error);
    }
  }
  if (deaf_) framer_.take_buffered();
  // The owner steps first, so that it can pause the connection before the turn comes.
  if (owner_ != nullptr) services_.scheduler.touch(*owner_);
  take_turn_if_large();
  if (owner_ != nullptr && sender_ == codec::Sender::client) account_input();
}

void Connection::take_turn_if_large() {
  if (turn_ || paused_ || deaf_ || budget_ != Budget::devices || framer_.buffered() <= small_input ||
      framer_.expected() < Payload::large)
    return;
  ReadingTurns& turns = sender_ == codec::Sender::client ? services_.device_turns : services_.broker_turns;
  turn_ = std::make_unique<ReadingTurn>(services_, turns, *this, framer_.expected());
}

Connection::Upcoming Connection::upcoming_large() const {
  if (framer_.buffered() == 0 || (turn_ && turn_->has_come()) || framer_.expected() < Payload::large)
    return {};
  return {framer_.expected(), static_cast<codec::QoS>(framer_.first_byte() >> 1U & 3U)};
}

void Connection::on_turn() {
  framer_.reserve();
  restart_silence();
  apply_pause();
}

void Connection::give_way() {
  if (deaf_ || transport_->has_input()) return;
  services_.scheduler.retire(std::move(turn_));
  services_.scheduler.touch(*owner_);
  fail({ReasonCode::server_busy, "too many large packets are unfinished at once"});
}

void Connection::hand_to(ConnectionOwner& owner) {
  owner_ = &owner;
  leave_budget();
  kept_bytes_ = 0;
  budget_ = Budget::devices;
  take_turn_if_large();
  if (sender_ == codec::Sender::client) account_input();
}

void Connection::replay(std::string_view frames, Instant since) {
  const Instant unread_since = std::exchange(unread_since_, std::min(unread_since_, since));
  codec::Framer framer;
  const bool was_deaf = std::exchange(deaf_, false);
  while (!deaf_ && !frames.empty()) dispatch(framer.next(frames, frames.size()).frame);
  deaf_ = deaf_ || was_deaf;
  unread_since_ = unread_since;
}

void Connection::dispatch(std::string_view frame) {
  codec::Packet packet;
  const std::optional<codec::Error> error = codec::decode(frame, version_, sender_, packet);
  if (!error && std::holds_alternative<codec::Pingresp>(packet) && pings_answered_ != pings_sent_)
    ++pings_answered_;
  if (!error) return owner_->on_packet(*this, packet, frame);
  if (sender_ == codec::Sender::server && budget_ == Budget::devices && PublishHead::is_publish(frame)) {
    ++services_.counters.protocol_errors;
    return owner_->on_malformed(*this, PublishHead(frame).publish(), error->text);
  }
  // A first CONNECT is refused in its own version.
  const auto* connect = std::get_if<codec::Connect>(&packet);
  if (connect != nullptr && transport_ != nullptr && transport_->written() == 0 && !held_back_)
    version_ = connect->version;
  fail(*error);
}

bool Connection::skip_oversize(std::string_view& bytes) {
  const Oversize::Result result = oversize_->consume(bytes);
  if (result == Oversize::Result::more) return false;
  const std::unique_ptr<Oversize> packet = std::move(oversize_);
  if (result == Oversize::Result::not_a_publish) {
    fail({ReasonCode::packet_too_large, "the packet is larger than limits.max_packet_size"});
  } else {
    owner_->on_oversize(*this, packet->head().publish(), packet->size());
  }
  return !deaf_;
}

void Connection::account_input() {
  leave_budget();
  const std::size_t bytes = framer_.buffered() + kept_bytes_;
  if (bytes <= small_input || turn_) return;
  const bool let_in = budget_ == Budget::devices;
  InputBudget& budget = let_in ? services_.device_input : services_.login_input;
  in_budget_ = true;
  budget.add(*this, bytes);
  const std::size_t limit = let_in ? max_device_input : max_login_input;
  while (Connection* stalled = budget.in_excess_of(limit)) {
    stalled->leave_budget();
    stalled->fail({ReasonCode::server_busy, "too many large packets are unfinished at once"});
  }
}

void Connection::leave_budget() {
  if (!std::exchange(in_budget_, false)) return;
  (budget_ == Budget::devices ? services_.device_input : services_.login_input).remove(*this);
}

void Connection::fail(const codec::Error& error) {
  deaf_ = true;
  ++services_.counters.protocol_errors;
  owner_->on_fault(*this, error);
}

void Connection::use_topic_aliases(std::uint32_t offered) {
  aliases_ = std::make_unique<OutgoingAliases>(offered, limits_.max_packet_size);
}

void Connection::send(const codec::Publish& publish) {
  if (transport_ == nullptr) return;
  codec::encode(aliases_ ? aliases_->shorten(publish) : publish, version_, transport_->output());
}

std::size_t Connection::window(codec::QoS qos) const {
  if (speaks_5()) return std::min(limits_.receive_maximum, receive_maximum);
  return qos == codec::QoS::exactly_once ? old_window_qos_2 : old_window_qos_1;
}

void Connection::pause(bool paused) {
  if (paused == paused_) return;
  paused_ = paused;
  // A pause can last for days, and a turn that is not used holds up all others.
  if (awaits_turn()) services_.scheduler.retire(std::move(turn_));
  take_turn_if_large();
  apply_pause();
}

void Connection::apply_pause() {
  if (paused()) unread_since_ = std::min(unread_since_, now());
  notice_empty_socket();
  if (transport_ != nullptr) transport_->pause(paused());
  if (unread_) services_.scheduler.touch(*unread_);
}

bool Connection::leaves_unanswered(Alarm& alarm, Instant sent, std::uint64_t position, Duration patience) {
  // Asking TCP is a system call, so the usual quick answer is spared it.
  if (transport_ != nullptr && alarm.reached(std::max(sent + patience / 4, looked_at_ + patience / 8))) {
    const auto progress = static_cast<std::uint32_t>(transport_->progress());
    const bool moved = std::exchange(progress_, progress) != progress && looked_at_ >= sent;
    if (moved && !transport_->acknowledged(position)) restart_silence();
    looked_at_ = now();
    alarm.set(looked_at_ + patience / 8);
  }
  return alarm.reached(std::max(sent, last_heard_) + patience);
}

std::uint64_t Connection::guard(Instant deadline) {
  if (transport_ == nullptr) return 0;
  if (!std::exchange(discards_on_crash_, true)) transport_->discard_on_crash();
  return watch_.guard(*transport_, now(), deadline);
}

void Connection::shut_down() {
  pause(false);
  if (transport_ != nullptr) transport_->shut_down();
}

void Connection::close() {
  let_go();
  const bool clear = transport_ != nullptr && watch_.all_left(*transport_);
  release(clear ? Transport::Ending::flush : Transport::Ending::reset);
}

void Connection::reset() {
  release(Transport::Ending::reset);
}

void Connection::on_retired() {
  close();
  leave_budget();
  services_.scheduler.retire(std::move(unread_));
  services_.scheduler.retire(std::move(turn_));
  deaf_ = true;
  owner_ = nullptr;
}

void Connection::release(Transport::Ending ending) {
  if (transport_ == nullptr) return;
  if (!watch_.all_left(*transport_)) {
    left_in_the_end_ = 0;
    for (std::uint64_t step = std::bit_floor(transport_->written()); step > 0; step /= 2) {
      if (transport_->acknowledged(left_in_the_end_ + step)) left_in_the_end_ += step;
    }
  }
  std::exchange(transport_, nullptr)->release(ending);
  large_output_.reset();
  services_.hold_ups.on_closed();
  watch_.clear();
  deaf_ = true;
}

void Connection::check_invariants() const {
  require(owner_ != nullptr, "a connection in use has an owner");
  require(is_open() || (deaf_ && watch_.empty()), "a released connection reads and guards nothing");
  require(watch_.empty() || discards_on_crash_, "a crash discards the commands in a socket");
  watch_.check_invariants();
}

}  // namespace freshgate::core
