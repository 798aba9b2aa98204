// Memory is searched first, and again with the store's answer: a page may have come meanwhile.
#include "core/gateway/cancellations.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {
namespace {

constexpr std::size_t max_postponed = 1000;

}  // namespace

void Cancellations::begin(Sequence number, Done done) {
  Request& request = requests_.emplace_back(Request{number, std::move(done)});
  if (const auto result = cancel_in_memory(number)) {
    settle(request, *result);
  } else if (services_.quota.stored_bytes() == 0) {
    settle(request, Cancellation::not_waiting);
  } else if (services_.quota.disk_stuck() && requests_.size() > max_postponed) {
    settle(request, Cancellation::postponed);
  } else {
    services_.writes.ask({.kind = Query::Kind::numbered, .key = {.sequence = number}, .max_messages = 1});
  }
  answer_settled();
}

std::optional<Cancellation> Cancellations::cancel_in_memory(Sequence number) {
  for (const auto& [name, session] : sessions_.all()) {
    for (const Direction direction : {Direction::to_device, Direction::from_device}) {
      Flow* flow = session->flows()[direction].if_awake();
      if (const auto result = flow != nullptr ? flow->cancel(number) : std::nullopt) return result;
    }
  }
  return std::nullopt;
}

void Cancellations::on_answer(Answer& answer, Gone& gone) {
  const auto request = std::ranges::find_if(requests_, [&](const Request& open) {
    return !open.result && open.number == answer.query.key.sequence;
  });
  if (request == requests_.end()) return;
  std::optional<Cancellation> result = cancel_in_memory(request->number);
  for (Message& message : answer.messages) {
    Session* session = sessions_.find(message.key.session);
    if (result || session == nullptr) break;
    result = session->flows()[message.key.direction]->paging().cancel(message, gone);
    session->handle().touch();
  }
  settle(*request, result.value_or(Cancellation::not_waiting));
}

void Cancellations::settle(Request& request, Cancellation result) const {
  request.result = result;
  if (is_withdrawn(result)) request.ticket = services_.writes.latest();
}

// A stuck disk may never take the drop, and the operator has to know how things stand until a restart.
void Cancellations::answer_settled() {
  for (auto request = requests_.begin(); request != requests_.end();) {
    const std::optional<Cancellation> result = request->result;
    const bool is_written = services_.writes.committed(request->ticket);
    if (!(result && is_written) && !services_.quota.disk_stuck()) {
      ++request;
      continue;
    }
    // One that has yet to be looked for stays, and takes effect when the disk is back.
    const Done done = std::exchange(request->done, nullptr);
    request = result ? requests_.erase(request) : std::next(request);
    if (done) done(is_written ? result.value_or(Cancellation::postponed) : Cancellation::unwritten);
  }
}

}  // namespace freshgate::core
