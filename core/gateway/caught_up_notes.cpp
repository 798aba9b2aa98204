// A note names its session by a hash, so that it needs no header and can be written in any order.
#include "core/gateway/caught_up_notes.hpp"

#include <algorithm>
#include <cstdint>

#include "util/hash.hpp"

namespace freshgate::core {
namespace {

std::uint64_t note_key(const Timeline& timeline, const Session& session, const CaughtUp& caught_up) {
  return util::Hash64().add(timeline.boots().back().id).add(session.client_id()).value() ^ caught_up.url_tag ^
         session.id();
}

}  // namespace

std::vector<CaughtUpNote> note_caught_up(const SessionTable& sessions, const Timeline& timeline) {
  std::vector<CaughtUpNote> notes;
  for (const auto& [name, session] : sessions.all()) {
    if (!session->lifetime().present() || session->parts().commands() == Commands::none) continue;
    const CaughtUp caught_up = session->parts().broker.caught_up();
    if (timeline.in_this_boot(caught_up.at))
      notes.push_back({note_key(timeline, *session, caught_up), timeline.since_boot(caught_up.at)});
  }
  return notes;
}

void recall_caught_up(SessionTable& sessions, const Timeline& timeline, std::vector<CaughtUpNote> notes) {
  std::ranges::sort(notes, {}, &CaughtUpNote::key);
  for (const auto& [name, session] : sessions.all()) {
    BrokerLink& broker = session->parts().broker;
    const std::uint64_t key = note_key(timeline, *session, broker.caught_up());
    for (const CaughtUpNote& note : std::ranges::equal_range(notes, key, {}, &CaughtUpNote::key))
      broker.recall_caught_up(timeline.at(note.since_boot));
  }
}

}  // namespace freshgate::core
