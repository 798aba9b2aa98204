// Runs a flow's parts in their order.
#include "core/flow/flow.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "core/flow/drop_rules.hpp"
#include "core/flow/resend.hpp"

namespace freshgate::core {
namespace {

// Relayed messages in memory, before reading from their sender pauses.
constexpr std::size_t max_relayed_bytes = 1U << 20U;
constexpr std::size_t max_relayed_bytes_when_tight = 16U << 10U;
constexpr std::size_t max_owed = 4 * std::size_t{receive_maximum};

}  // namespace

void Flow::write_to(FlowRecord& record) const {
  queue_.write_to(record);
  paging_.write_to(record);
  record.heard_since_restore = doubt_ >= Doubt::until_detached;
}

bool Flow::can_rest() const {
  return queue_.can_rest() && admission_.can_rest() && delivery_.can_rest() && paging_.can_rest();
}

Flow::Rest Flow::rest() const {
  const Inflight& inflight = queue_.inflight();
  return {acks().sender(), inflight.receiver(), inflight.attached_at(),
          queue_.cursor(), inflight.last_id(),  doubt_};
}

void Flow::resume(const Rest& rest) {
  if (rest.sender != nullptr) acks().attach(*rest.sender);
  queue_.inflight().resume(rest.receiver, rest.attached_at, rest.last_id);
  queue_.set_cursor(rest.cursor);
  doubt_ = rest.doubt;
}

bool Flow::overloaded(bool paused) const {
  const std::size_t limit =
      queue_.services().quota.memory_is_tight() ? max_relayed_bytes_when_tight : max_relayed_bytes;
  const std::size_t scale = paused ? 2 : 1;
  const std::size_t bytes = queue_.relayed_bytes();
  return (bytes * scale > limit && (bytes - admission_.bytes_being_passed()) * scale > limit) ||
         acks().owed() * scale > max_owed;
}

bool Flow::leaves_unread(const Connection* sender, Alarm& alarm) {
  const Connection::Upcoming next = sender != nullptr ? sender->upcoming_large() : Connection::Upcoming{};
  if (next.size == 0 && !admission_.leaves_unread()) return false;
  const bool was_full = full();
  admission_.expect_large(queue_.traits().is_inlet() ? 0 : next.size, next.qos);
  if (full() != was_full) report_fullness();
  if (admission_.leaves_unread()) alarm.set(queue_.now() + Admission::retry_when_full);
  return admission_.leaves_unread();
}

Screening Flow::receive(const codec::Publish& publish, const Unseen& unseen, bool maybe_run) {
  if (publish.qos != codec::QoS::at_most_once && acks().absorb_repeat(publish)) return {};
  const auto entry = queue_.add(publish);
  entry->backlog = unseen.backlog;
  entry->stall = unseen.stall;
  entry->silence = unseen.silence;
  entry->maybe_run = maybe_run;
  entry->predates_restore = may_predate_restore(publish);
  return screen(queue_, entry, &publish, admission_.blocks_all());
}

// A sender repeats all that it has to as it connects. Paho first sends what its on_connect publishes.
bool Flow::may_predate_restore(const codec::Publish& publish) {
  if (queue_.services().restored_before == 0 || doubt_ == Doubt::over ||
      publish.qos == codec::QoS::at_most_once)
    return false;
  if (!publish.dup) {
    end_doubt_with_connection();
  } else if (doubt_ == Doubt::until_news) {
    doubt_ = Doubt::repeating;
  }
  return publish.dup;
}

void Flow::end_doubt_with_connection() {
  if (doubt_ >= Doubt::until_detached) return;
  doubt_ = Doubt::until_detached;
  queue_.session().save();
}

void Flow::on_sender_idle() {
  if (!acks().finished()) return;
  if (doubt_ != Doubt::repeating) return end_doubt_with_connection();
  doubt_ = Doubt::until_news;
}

Screening Flow::receive_oversize(const codec::Publish& publish, std::size_t size) {
  return refuse(publish, DropReason::too_large,
                "its packet has " + std::to_string(size) + " bytes, more than limits.max_packet_size");
}

Screening Flow::receive_malformed(const codec::Publish& publish, std::string_view fault) {
  return refuse(publish, DropReason::malformed, std::string(fault));
}

Screening Flow::refuse(const codec::Publish& publish, DropReason reason, std::string detail) {
  if (publish.qos != codec::QoS::at_most_once && acks().absorb_repeat(publish)) return {};
  return refuse_unread(queue_, queue_.add(publish), reason, std::move(detail));
}

void Flow::refuse_copy(const Message& original, const Copy& copy, DropReason reason, std::string detail) {
  refuse_unread(queue_, queue_.add(original, copy), reason, std::move(detail));
}

void Flow::skip(const codec::Publish& publish) {
  if (publish.qos != codec::QoS::at_most_once && !acks().absorb_repeat(publish))
    acks().settle(acks().owe(publish), 0);
}

Screening Flow::add(Message message) {
  return screen(queue_, queue_.add(std::move(message)), nullptr, admission_.blocks_all());
}

Screening Flow::receive_copy(const Message& original, const Copy& copy, const codec::Publish* packet,
                             const std::shared_ptr<Fanout>& fanout) {
  const auto entry = queue_.add(original, copy);
  if (copy.qos != codec::QoS::at_most_once) {
    if (fanout) entry->ack = &acks().owe(fanout);
    entry->unrepeated = !fanout || fanout->is_exactly_once();
  } else if (fanout) {
    entry->ticket = fanout->exchange();
    fanout->note_served(queue_.session().id());
  }
  return screen(queue_, entry, packet, false, copy.verdict);
}

void Flow::return_unacknowledged() {
  queue_.each([&](Position entry) {
    if (entry->ack != nullptr && !entry->stored()) queue_.finish(entry, {Outcome::Kind::returned});
  });
}

void Flow::detach_sender() {
  if (!queue_.arriving().empty() && !queue_.traits().is_inlet()) {
    Alarm unused(queue_.now());
    admission_.admit(unused);
  }
  queue_.each([&](Position entry) {
    if (entry->ack == nullptr) return;
    if (entry->stored()) {
      queue_.own(*entry);
    } else if (entry->phase == Phase::arriving) {
      queue_.finish(entry, {Outcome::Kind::returned});
    } else {
      entry->ack = nullptr;  // it is on its way, and there is nobody left to tell
    }
  });
  acks().detach();
  if (doubt_ == Doubt::until_detached) doubt_ = Doubt::over;
}

void Flow::detach_receiver() {
  if (!queue_.has_receiver()) return;
  requeue(queue_);
  admission_.on_receiver_gone();
}

void Flow::keep_overdrawn() {
  queue_.each([&](Position entry) {
    if (entry->overdraws) queue_.end_overdraft(*entry);
  });
}

void Flow::receiver_forgot() {
  core::receiver_forgot(queue_);
}

void Flow::receiver_may_have_forgotten() {
  core::receiver_may_have_forgotten(queue_);
}

void Flow::sort_for_handling(std::vector<Answer>& answers) {
  static constexpr std::array first{Query::Kind::written, Query::Kind::page, Query::Kind::ahead};
  std::ranges::sort(answers, {}, [](const Answer& answer) {
    const Query& query = answer.query;
    return std::tuple(std::ranges::find(first, query.kind), query.kind, query.key);
  });
}

void Flow::on_answer(Answer& answer, Gone& gone) {
  switch (answer.query.kind) {
    case Query::Kind::written:
      return paging_.on_written(answer.messages);
    case Query::Kind::page:
      return paging_.on_page(answer);
    case Query::Kind::ahead:
      return paging_.on_ahead(answer);
    case Query::Kind::oldest:
      return admission_.on_oldest(answer, paging_, gone);
    case Query::Kind::replaced: {
      const std::uint64_t stored = queue_.usage().messages;
      paging_.on_replaced(answer.messages, gone);
      return admission_.on_replaced(answer.query, queue_.usage().messages < stored);
    }
    default:
      return;  // the others are not a flow's questions
  }
}

void Flow::step(Alarm& alarm, Sequence barrier) {
  if (queue_.traits().is_inlet()) {
    paging_.ask_for_more(alarm);
  } else if (!empty() || full()) {
    const bool was_full = full();
    move_messages(alarm, barrier);
    if (full() != was_full) report_fullness();
  }
  if (empty()) paging_.on_flow_empty();
  if (acks().flush()) queue_.session().await_commit();
}

void Flow::move_messages(Alarm& alarm, Sequence barrier) {
  if (queue_.now() >= queue_.next_due()) drop_all_due(queue_);
  if (queue_.now() >= admission_.next_slow()) admission_.take_over_slow();
  std::uint32_t departures = 0;
  do {
    departures = queue_.departures();
    admission_.admit(alarm, !queue_.queued().empty() && overloaded(false));
    const bool resuming = any_only_on_disk() && queue_.overtaking().resuming();
    if (queue_.has_receiver() && !resuming) delivery_.deliver(alarm, barrier);
    if (!queue_.queued().empty() || any_only_on_disk()) delivery_.drop_ignored(alarm);
  } while (departures != queue_.departures() && !(queue_.arriving().empty() && queue_.queued().empty()));
  if (!queue_.has_receiver()) paging_.unload_queued();
  paging_.ask_for_more(alarm);
  admission_.set_holding_back(delivery_.is_holding_back());
  if (queue_.memory_is_empty()) {
    queue_.clear_next_due();
    admission_.on_memory_empty();
  }
  alarm.set(std::min(queue_.next_due(), admission_.next_slow()));
}

void Flow::report_fullness() const {
  const std::string name(queue_.traits().name);
  if (!full()) return queue_.session().report(Severity::info, name + " has room");
  const std::string cause = queue_.services().quota.disk_full() ? "the disk is full"
                            : admission_.disk_is_short()        ? "the disk is too full for a large message"
                                                                : "a quota is used up";
  queue_.session().report(Severity::warning, name + " full",
                          cause + " with " + std::to_string(queue_.usage().messages) +
                              " messages stored; no more are acknowledged");
}

void Flow::judge_again() {
  for (Entry& entry : queue_.in_socket())
    judge(queue_.services().settings, queue_.session().client_id(), entry);
  queue_.each([&](Position entry) {
    judge(queue_.services().settings, queue_.session().client_id(), *entry);
    if (entry->age_is == Judged::Age::unknown && entry->guarded() && entry->deadline > queue_.now()) {
      entry->deadline = entry->arrived;
      entry->deadline_reason = DropReason::clock_untrusted;
    }
    queue_.save_due(*entry);
    if (entry->phase == Phase::queued && entry->overtakes() && !entry->progress.ahead)
      queue_.put_ahead(entry);
  });
  queue_.look_again_by(queue_.now());
}

void Flow::drop_queued_if(const std::function<bool(const Entry&)>& test, DropReason reason,
                          std::string_view detail) {
  queue_.each([&](Position entry) {
    if (!entry->in_flight() && entry->progress.stage != Stage::released && test(*entry))
      queue_.drop(entry, reason, std::string(detail));
  });
}

std::uint64_t Flow::drop_all(DropReason reason, Sequence before) {
  return drop_everything(queue_, reason, before);
}

std::optional<Cancellation> Flow::cancel(Sequence number) {
  std::optional<Cancellation> result;
  queue_.each([&](Position entry) {
    if (entry->number == number && entry->is_command()) result = cancel_command(queue_, entry);
  });
  if (std::ranges::count(queue_.in_socket(), number, &Entry::number) > 0) return Cancellation::too_late;
  return result;
}

}  // namespace freshgate::core
