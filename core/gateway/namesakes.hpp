// Sessions with one client id at one upstream, and different identities. Most brokers give them one session,
// and some keep them apart, so each has its own here, and the broker decides whether they can both go on.
#pragma once

#include <cstdint>

#include "core/gateway/session_table.hpp"

namespace freshgate::core {

// A login is being put to the broker. A connection for an absent namesake could push it out unawares.
void make_way_for(const SessionTable& sessions, const Login& login, std::string_view upstream);

// The broker has just accepted `newcomer`, which has not been told yet. It hears of no session that it cannot
// rely on.
void settle_namesakes(const SessionTable& sessions, Session& newcomer, bool session_present,
                      Instant connect_sent_at);

// Lets a stranded spool go out: under the login of `heir`, or if that is the owner itself, under its next
// one. Returns how many messages that is.
std::uint64_t release_spool(Session& owner, Session& heir);

}  // namespace freshgate::core
