// Keeps drop records within bounds on their way to the disk.
#include "core/flow/drop_history.hpp"

#include <utility>

#include "util/document/utf8.hpp"

namespace freshgate::core {
namespace {

// Drop records are bounded by their number, both on their way to the disk and there.
constexpr std::size_t max_recorded_topic = 1024;

}  // namespace

Ticket record_drop(Host& host, FlowServices& services, Drop drop, std::string_view payload, Awaited awaited) {
  drop.topic = std::string(document::utf8_prefix(drop.topic, max_recorded_topic));
  host.report_drop(drop, payload);
  // A flood that the disk cannot follow, or a stuck disk, leaves the log and the counters as the record.
  const bool optional = awaited == Awaited::by_nothing ||
                        (awaited == Awaited::by_acknowledgement && services.quota.disk_stuck());
  return optional && services.writes.congested() ? 0 : services.writes.note(std::move(drop));
}

}  // namespace freshgate::core
