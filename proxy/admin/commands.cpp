// The routes that search the journal, and cancel a command.
#include <algorithm>
#include <charconv>
#include <memory>

#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/admin/story_listing.hpp"
#include "proxy/log/log.hpp"
#include "proxy/store/database.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

struct JournalRead {
  StoryListing listing;
  core::UnwrittenStories unwritten;
  store::StoryPage round;
  std::optional<std::vector<core::JournalGap>> gaps;
};

// The store commits between two rounds.
void read_journal(Context& context, const std::shared_ptr<JournalRead>& read, const Reply& reply) {
  const auto work = [read](store::Database& database) {
    if (!read->gaps) read->gaps = database.journal_gaps();
    read->round = database.search_stories(read->listing.search());
  };
  context.read_store(reply, work, [&context, read, reply] {
    if (read->listing.add(std::move(read->round))) return read_journal(context, read, reply);
    std::vector<core::JournalGap>& gaps = read->gaps.value();
    for (const core::JournalGap& gap : read->unwritten.gaps) {
      if (std::ranges::count(gaps, gap.from, &core::JournalGap::from) == 0) gaps.push_back(gap);
    }
    reply(Response::json(read->listing.answer(gaps, read->unwritten.last_change)));
  });
}

core::Sequence read_command_number(const std::string& text) {
  core::Sequence number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number == 0 || number >= INT64_MAX)
    throw Refusal(400, document::quote(text) + " is not the number of a command");
  return number;
}

Response refusal_for(core::Sequence number, const store::StoryPage& page) {
  if (page.stories.empty()) {
    return Response::error(404, "no command with the number " + std::to_string(number) +
                                    " is waiting, and the journal knows of none");
  }
  const store::Story& story = page.stories.front();
  if (story.drop) {
    const core::DropReason reason = story.drop->reason;
    return Response::error(409,
                           reason == core::DropReason::cancelled
                               ? "it has already been cancelled"
                               : "too late: it has already been dropped, as " + std::string(name_of(reason)));
  }
  const core::CommandOutcome outcome = story.outcome();
  if (outcome == core::CommandOutcome::queued)
    return Response::error(409, "it is no longer waiting, and the journal does not say what became of it");
  return Response::error(409, outcome == core::CommandOutcome::unanswered
                                  ? "too late: it has already been sent, and is unanswered"
                                  : "too late: it has already been " + std::string(name_of(outcome)));
}

void say_what_became_of(Context& context, core::Sequence number, const Reply& reply) {
  const store::StorySearch search{
      .number = number,
      .unwritten = std::make_shared<const std::string>(context.gateway().unwritten_stories().items)};
  const auto page = std::make_shared<store::StoryPage>();
  context.read_store(
      reply, [page, search](store::Database& database) { *page = database.search_stories(search); },
      [page, number, reply] { reply(refusal_for(number, *page)); });
}

}  // namespace

void list_commands(Context& context, const Request& request, const Reply& reply) {
  const auto read = std::make_shared<JournalRead>(
      JournalRead{StoryListing(request.target), context.gateway().unwritten_stories()});
  read->listing.search().unwritten = std::make_shared<const std::string>(std::move(read->unwritten.items));
  read_journal(context, read, reply);
}

void cancel_command(Context& context, const Request& request, const Reply& reply) {
  using core::Cancellation;
  const core::Sequence number = read_command_number(request.id);
  const auto answer = [alive = context.weak_from_this(), number, reply](Cancellation result) {
    const auto still = alive.lock();
    if (!still) return;
    if (is_withdrawn(result))
      log::info("cancelled by request", {{"number", number}, {"detail", describe(result)}});
    if (result == Cancellation::cancelled) return reply(Response::json({{"cancelled", number}}));
    if (result == Cancellation::unwritten || result == Cancellation::postponed)
      return reply(Response::error(507, describe(result)));
    if (result != Cancellation::not_waiting) return reply(Response::error(409, describe(result)));
    // By way of the store's thread, since the gateway is in the middle of an event.
    still->read_store(
        reply, [](store::Database&) {},
        [&later = *still, number, reply] { say_what_became_of(later, number, reply); });
  };
  context.gateway().cancel(number, answer, context.backend.clocks());
}

}  // namespace freshgate::admin
