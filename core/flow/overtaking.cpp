// One search at a time. What is stored meanwhile decides where the next one starts.
#include "core/flow/overtaking.hpp"

#include <algorithm>

#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t max_clear_topics = 64;

}  // namespace

void Overtaking::on_unloaded() {
  *this = {};
  next_after_ = 0;
  resuming_ = needs_written_ = true;
}

void Overtaking::on_stored(std::string_view topic) {
  const std::uint64_t print = fingerprint(0, {topic});
  const auto clear = std::ranges::find_if(clear_, [&](const auto& known) { return known.first == print; });
  next_after_ = std::min(next_after_.value_or(UINT64_MAX), clear == clear_.end() ? 0 : clear->second);
}

void Overtaking::on_rules_changed() {
  search_.reset();
  next_after_ = 0;
  if (asking()) question_ = Question::outdated;
}

void Overtaking::on_disk_empty() {
  if (asking()) return;
  search_.reset();
  next_after_.reset();
  resuming_ = needs_written_ = false;
}

Overtaking::Span Overtaking::ask(Sequence end) {
  question_ = Question::asked;
  const Span span = search_.value_or(Span{next_after_.value_or(0), end});
  if (!search_) next_after_.reset();
  search_ = span;
  return span;
}

bool Overtaking::on_answer() {
  return std::exchange(question_, Question::none) == Question::asked;
}

// Since something goes ahead, the same batch has brought all that was written.
void Overtaking::on_searched(Sequence until) {
  if (search_) search_->after = std::max(search_->after, until);
  resuming_ = needs_written_ = false;
}

void Overtaking::on_search_ended() {
  search_.reset();
  resuming_ = false;
}

void Overtaking::note_loaded(Sequence sequence) {
  loaded_.insert(std::ranges::lower_bound(loaded_, sequence, {}, &Loaded::sequence), {sequence});
}

void Overtaking::note_topic_clear(std::string_view topic, Sequence until) {
  const std::uint64_t print = fingerprint(0, {topic});
  std::erase_if(clear_, [&](const auto& known) { return known.first == print; });
  if (clear_.size() >= max_clear_topics) clear_.erase(clear_.begin());
  clear_.emplace_back(print, until);
}

void Overtaking::note_erased(Sequence sequence, Ticket ticket) {
  const auto found = std::ranges::lower_bound(loaded_, sequence, {}, &Loaded::sequence);
  if (found != loaded_.end() && found->sequence == sequence) found->erased = ticket;
}

bool Overtaking::has_loaded(Sequence sequence) const {
  return std::ranges::binary_search(loaded_, sequence, {}, &Loaded::sequence);
}

void Overtaking::forget_settled(Sequence cursor, const WriteBatch& writes) {
  std::erase_if(loaded_,
                [&](const Loaded& one) { return one.sequence <= cursor || writes.committed(one.erased); });
}

}  // namespace freshgate::core
