// Hands on from one process to the next when each session was last caught up with its broker.
#pragma once

#include <vector>

#include "core/gateway/session_table.hpp"

namespace freshgate::core {

std::vector<CaughtUpNote> note_caught_up(const SessionTable& sessions, const Timeline& timeline);
void recall_caught_up(SessionTable& sessions, const Timeline& timeline, std::vector<CaughtUpNote> notes);

}  // namespace freshgate::core
