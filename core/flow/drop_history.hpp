// Where every drop is written down: the log, the counters and the disk.
#pragma once

#include <string_view>

#include "core/flow/flow_services.hpp"
#include "core/runtime/host.hpp"

namespace freshgate::core {

// What waits for a drop's record to be committed.
enum class Awaited : std::uint8_t { by_nothing, by_acknowledgement, by_stored_message };

// Returns the record's commit, or 0 if it is left out of the history.
Ticket record_drop(Host& host, FlowServices& services, Drop drop, std::string_view payload, Awaited awaited);

}  // namespace freshgate::core
