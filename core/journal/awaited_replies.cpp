// Keeps the indexes, the bounds and the disk in step with the awaited replies.
#include "core/journal/awaited_replies.hpp"

#include <algorithm>

#include "core/runtime/invariant.hpp"

namespace freshgate::core {
namespace {

// An id vouches for an answer however late it is. Without one, the next report on that topic would pass for
// it.
Duration late_answers_count_for(const AwaitedReply& reply) {
  return reply.by_order ? reply.within : std::max<Duration>(reply.within, std::chrono::days(7));
}

Instant due_in_state(const AwaitedReply& reply, Instant now) {
  if (reply.state == ReplyState::in_flight) return never;
  return now + (is_late(reply) ? late_answers_count_for(reply) : reply.within);
}

std::size_t load_of(const AwaitedReply& reply) {
  constexpr std::size_t bytes_per_part = 72;  // with its index entry
  std::size_t bytes = reply.rule.size() + reply.parts.size() * bytes_per_part;
  if (reply.subject)
    bytes += reply.subject->topic.size() + reply.subject->properties.size() + reply.subject->id.size();
  return 1 + bytes / 512;
}

template <class Visit>
void for_each_reply_key(const AwaitedReply& reply, Visit visit) {
  if (reply.response) visit(*reply.response);
  for (const std::uint64_t part : reply.parts) visit(part);
}

}  // namespace

AwaitedReplies::AwaitedReplies(std::vector<AwaitedReply> stored, const std::vector<ReplyChange>& changes,
                               Instant now)
    : changes_(changes) {
  std::map<Sequence, ReplyState> changed;
  for (const ReplyChange& change : changes) changed[change.number] = change.state;
  for (AwaitedReply& reply : stored) {
    const auto change = changed.find(reply.number);
    const bool outdated = change != changed.end();
    if (outdated) reply.state = change->second;
    if (reply.state == ReplyState::settled) continue;
    if (reply.state == ReplyState::in_flight) reply.state = ReplyState::interrupted;
    if (outdated || reply.state != ReplyState::overdue) reply.due = due_in_state(reply, now);
    if (outdated) unwritten_.emplace(reply.session, reply.number);
    insert(std::move(reply)).on_disk = true;
  }
}

const AwaitedReply* AwaitedReplies::find(SessionId session, Sequence number) const {
  const auto found = waits_.find({session, number});
  return found == waits_.end() ? nullptr : &found->second.reply;
}

const AwaitedReply* AwaitedReplies::oldest_of(SessionId session) const {
  const auto found = waits_.lower_bound({session, 0});
  return found == waits_.end() || found->first.first != session ? nullptr : &found->second.reply;
}

Instant AwaitedReplies::last_due(SessionId session) const {
  Instant last = long_ago;
  std::for_each(waits_.lower_bound({session, 0}), waits_.lower_bound({session + 1, 0}),
                [&](const auto& placed) {
                  const AwaitedReply& reply = placed.second.reply;
                  if (reply.state == ReplyState::awaited) last = std::max(last, reply.due);
                });
  return last;
}

const AwaitedReply* AwaitedReplies::answered_by(SessionId session, std::uint64_t key, Instant now,
                                                const std::function<bool(const AwaitedReply&)>& test) const {
  for (auto entry = by_key_.lower_bound({session, key, false, 0}); entry != by_key_.end(); ++entry) {
    const auto& [its_session, its_key, late, number] = *entry;
    if (its_session != session || its_key != key) break;
    const AwaitedReply* reply = find(session, number);
    if ((!late || now < reply->due) && test(*reply)) return reply;
  }
  return nullptr;
}

const AwaitedReply* AwaitedReplies::first_by_due(bool late) const {
  const auto first = by_due_.lower_bound({late, long_ago, {}});
  if (first == by_due_.end() || std::get<bool>(*first) != late) return nullptr;
  return &waits_.at(std::get<Place>(*first)).reply;
}

const AwaitedReply* AwaitedReplies::next_due() const {
  const AwaitedReply* first = first_by_due(false);
  return first != nullptr && first->state == ReplyState::awaited ? first : nullptr;
}

const AwaitedReply* AwaitedReplies::excess(SessionId session) const {
  const auto load = loads_.find(session);
  if (load != loads_.end() && load->second > max_for_a_device) return oldest_of(session);
  if (late_ > max_late || (load_ > max_in_all && late_ > 0)) return first_by_due(true);
  if (load_ <= max_in_all) return nullptr;
  return first_by_due(false);
}

void AwaitedReplies::add(AwaitedReply reply) {
  for_each_reply_key(reply, [&](std::uint64_t key) {
    while (late_ > 0) {
      const auto late = by_key_.lower_bound({reply.session, key, true, 0});
      if (late == by_key_.end() || std::get<0>(*late) != reply.session || std::get<1>(*late) != key) return;
      erase(*find(reply.session, std::get<3>(*late)));
    }
  });
  unwritten_.emplace(reply.session, reply.number);
  insert(std::move(reply));
}

AwaitedReplies::Wait& AwaitedReplies::insert(AwaitedReply reply) {
  const Place place{reply.session, reply.number};
  const std::size_t load = load_of(reply);
  Wait& wait = waits_.emplace(place, Wait{std::move(reply), load}).first->second;
  loads_[place.first] += load;
  load_ += load;
  index(wait.reply);
  return wait;
}

void AwaitedReplies::set_state(const AwaitedReply& reply, ReplyState state, Instant now) {
  Wait& wait = wait_of(reply);
  unindex(reply);
  wait.reply.state = state;
  wait.reply.due = due_in_state(reply, now);
  index(reply);
  unwritten_.emplace(reply.session, reply.number);
  if (wait.on_disk) changes_.push_back({reply.number, state});
}

// Not worth a write: a restart begins the wait again anyway.
void AwaitedReplies::extend(const AwaitedReply& reply, Instant now) {
  unindex(reply);
  wait_of(reply).reply.due = due_in_state(reply, now);
  index(reply);
}

void AwaitedReplies::remove_part(const AwaitedReply& reply, std::uint64_t key) {
  by_key_.erase({reply.session, key, is_late(reply), reply.number});
  std::erase(wait_of(reply).reply.parts, key);
  unwritten_.emplace(reply.session, reply.number);
}

void AwaitedReplies::erase(const AwaitedReply& reply) {
  const auto wait = waits_.find({reply.session, reply.number});
  unindex(reply);
  unwritten_.erase(wait->first);
  if (wait->second.on_disk) changes_.push_back({reply.number, ReplyState::settled});
  load_ -= wait->second.load;
  const auto load = loads_.find(reply.session);
  load->second -= wait->second.load;
  if (load->second == 0) loads_.erase(load);
  waits_.erase(wait);
}

void AwaitedReplies::index(const AwaitedReply& reply) {
  const bool late = is_late(reply);
  for_each_reply_key(reply,
                     [&](std::uint64_t key) { by_key_.emplace(reply.session, key, late, reply.number); });
  by_due_.emplace(late, reply.due, Place{reply.session, reply.number});
  late_ += late ? 1 : 0;
}

void AwaitedReplies::unindex(const AwaitedReply& reply) {
  const bool late = is_late(reply);
  for_each_reply_key(reply,
                     [&](std::uint64_t key) { by_key_.erase({reply.session, key, late, reply.number}); });
  by_due_.erase({late, reply.due, {reply.session, reply.number}});
  late_ -= late ? 1 : 0;
}

void AwaitedReplies::take_all(JournalWrite& write, Instant now) {
  // These have no timer, which would make an idle gateway write.
  for (const AwaitedReply* late = first_by_due(true); late != nullptr && late->due <= now;
       late = first_by_due(true)) {
    erase(*late);
  }
  for (const Place& place : unwritten_) waits_.at(place).on_disk = true;
  take_changes(write);
}

void AwaitedReplies::take_changes(JournalWrite& write) {
  for (const ReplyChange& change : std::exchange(changes_, {})) {
    if (change.state == ReplyState::settled) write.replies.settled.push_back(change.number);
  }
  std::erase_if(unwritten_, [&](const Place& place) {
    const Wait& wait = waits_.at(place);
    if (wait.on_disk) write.replies.awaited.push_back(wait.reply);
    return wait.on_disk;
  });
}

void AwaitedReplies::check_invariants() const {
  std::size_t load = 0, late = 0, keys = 0;
  for (const auto& [place, wait] : waits_) {
    load += wait.load;
    late += is_late(wait.reply) ? 1 : 0;
    for_each_reply_key(wait.reply, [&](std::uint64_t) { ++keys; });
    require(wait.on_disk || unwritten_.contains(place), "an awaited reply is on disk, or on its way there");
  }
  require(load == load_ && late == late_, "awaited replies are counted");
  require(keys == by_key_.size() && waits_.size() == by_due_.size(), "awaited replies are indexed");
  require(load_ <= max_in_all, "awaited replies are bounded");
}

}  // namespace freshgate::core
