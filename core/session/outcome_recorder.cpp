// Counts deliveries, records drops, and publishes notices.
#include "core/session/outcome_recorder.hpp"

#include <utility>

#include "core/flow/drop_history.hpp"
#include "policy/notice.hpp"

namespace freshgate::core {

Ticket OutcomeRecorder::on_outcome(Entry& entry, const Outcome& outcome) {
  const Direction direction = entry.key.direction;
  const bool answered = !narrator_.on_outcome(entry, outcome);
  switch (answered ? Outcome::Kind::delivered : outcome.kind) {
    case Outcome::Kind::refused:
      if (direction == Direction::from_device) break;
      session().report(Severity::warning, "message refused by the device",
                       outcome.detail + ", on " + entry.topic);
      [[fallthrough]];
    case Outcome::Kind::sent:
    case Outcome::Kind::delivered:
      ++services().counters.delivered[index_of(direction)];
      break;
    case Outcome::Kind::dropped:
      return record(entry, outcome, false);
    case Outcome::Kind::returned:
    case Outcome::Kind::discarded:
      break;
  }
  return 0;
}

void OutcomeRecorder::on_observed(const Entry& entry, const Outcome& outcome) {
  record(entry, outcome, true);
}

Ticket OutcomeRecorder::record(const Entry& entry, const Outcome& outcome, bool observed) {
  Drop drop{.time = services().clock.wall(),
            .upstream = session().upstream().name,
            .device = session().client_id(),
            .direction = entry.key.direction,
            .topic = entry.topic,
            .rule = entry.matched != nullptr ? entry.matched->name : entry.rule,
            .reason = outcome.reason,
            .observed = observed,
            .age = entry.age(services().clock.now()),
            .id = entry.id,
            .detail = outcome.detail,
            .age_is_bound = entry.age_is_bound(),
            .command = entry.is_command()};
  const Awaited awaited = entry.stored()                     ? Awaited::by_stored_message
                          : entry.ack == nullptr || observed ? Awaited::by_nothing
                                                             : Awaited::by_acknowledgement;
  return record_drop(host_, services(), std::move(drop), entry.payload, awaited);
}

void OutcomeRecorder::notify(policy::Occasion occasion) {
  occasion.message.client_id = session().client_id();
  for (policy::Notice& notice : policy::notices_for(occasion)) {
    Message message{.topic = std::move(notice.topic),
                    .payload = std::move(notice.payload),
                    .properties = std::move(notice.properties),
                    .qos = codec::QoS::at_least_once,
                    .origin = Origin::notice};
    services().clock.stamp_arrival(message);
    spool_->add(std::move(message));
    session().touch();
  }
}

}  // namespace freshgate::core
