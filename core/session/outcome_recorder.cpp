// Counts deliveries, records drops, and publishes notices.
#include "core/session/outcome_recorder.hpp"

#include <utility>

#include "policy/notice.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::core {
namespace {

// Drop records are bounded by their number, both on their way to the disk and there.
constexpr std::size_t max_recorded_topic = 1024;

}  // namespace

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
            .topic = std::string(document::utf8_prefix(entry.topic, max_recorded_topic)),
            .rule = entry.matched != nullptr ? entry.matched->name : entry.rule,
            .reason = outcome.reason,
            .observed = observed,
            .age = entry.age(services().clock.now()),
            .id = entry.id,
            .detail = outcome.detail,
            .age_is_bound = entry.age_is_bound(),
            .command = entry.is_command()};
  host_.report_drop(drop, entry.payload);
  // A flood that the disk cannot follow, or a full disk, leaves the log and the counters as the record.
  const bool optional = !entry.stored() && (entry.ack == nullptr || observed || services().quota.disk_full());
  return optional && services().writes.congested() ? 0 : services().writes.note(std::move(drop));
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
