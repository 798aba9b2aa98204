// The route that searches the drop history.
#include "policy/names.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/device_key.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/store/database.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

using document::quote;

// The store examines a part of the history at a time, and commits in between. This many parts cover a history
// of the default size.
constexpr int max_rounds = 20;

struct Progress {
  store::DropSearch next;  // what remains to be asked
  store::DropPage round;
  std::vector<store::StoredDrop> found;
  store::DropId newest = 0;
  int rounds = 0;
};

std::optional<policy::DropReason> read_reason(const Target& target) {
  const auto name = target.text("reason");
  if (!name) return std::nullopt;
  if (const auto reason = policy::drop_reason_named(*name)) return reason;
  const auto nearest =
      document::nearest_name(*name, {policy::drop_reason_names.begin(), policy::drop_reason_names.end()});
  throw Refusal(400, quote(*name) + " is not a drop reason" +
                         (nearest ? "; did you mean " + quote(*nearest) + "?" : ""));
}

store::DropSearch read_conditions(const Target& target) {
  store::DropSearch search{.device = target.text("device"),
                           .rule = target.text("rule"),
                           .reason = read_reason(target),
                           .observed = target.flag("observed"),
                           .since = read_time(target, "since"),
                           .until = read_time(target, "until"),
                           .after = target.number("after", 0, INT64_MAX),
                           .limit = page_limit(target)};
  if (const auto topic = read_topic(target)) {
    (topic->find_first_of("+#") == std::string::npos ? search.topic : search.topic_filter) = topic;
  }
  search.wanted = [words = read_search(target)](const core::Drop& drop) {
    return words.finds({drop.device, drop.rule, drop.id}, drop.topic);
  };
  if (const auto cursor = target.number("cursor", 0, INT64_MAX))
    (search.after ? search.after : search.before) = cursor;
  return search;
}

Json drop_json(const store::StoredDrop& stored) {
  const core::Drop& drop = stored.drop;
  return {{"number", stored.id},
          {"time_ms", unix_ms(drop.time)},
          {"device", drop.device},
          {"device_key", device_key(drop.device)},
          {"upstream", drop.upstream},
          {"direction", policy::direction_names[static_cast<std::size_t>(drop.direction)]},
          {"topic", drop.topic},
          {"rule", unless_empty(drop.rule)},
          {"reason", name_of(drop.reason)},
          {"observed", drop.observed},
          {"age_ms", policy::known_age_ms(drop.age)},
          {"age_is_bound", drop.age_is_bound},
          {"id", unless_empty(drop.id)},
          {"detail", unless_empty(drop.detail)}};
}

Response answer(const Progress& search) {
  Page page;
  Json next = search.round.more ? Json(std::to_string(search.round.cursor)) : Json();
  for (std::size_t i = 0; i < search.found.size(); ++i) {
    page.add(drop_json(search.found[i]));
    if (page.is_full() && i + 1 < search.found.size()) {
      next = std::to_string(search.found[i].id);
      break;
    }
  }
  return Response::json({{"drops", page.take()}, {"next", next}, {"newest", search.newest}});
}

void continue_search(Context& context, const std::shared_ptr<Progress>& search, const Reply& reply) {
  const auto work = [search](store::Database& database) {
    search->round = database.search_drops(search->next);
  };
  context.read_store(reply, work, [&context, search, reply] {
    const store::DropPage& round = search->round;
    // Going back in time, later rounds do not look at what has come since the first.
    if (search->rounds++ == 0 || search->next.after) search->newest = round.newest;
    search->found.insert(search->found.end(), round.drops.begin(), round.drops.end());
    search->next.limit -= round.drops.size();
    (search->next.after ? search->next.after : search->next.before) = round.cursor;
    if (!round.more || search->next.limit == 0 || search->rounds == max_rounds) return reply(answer(*search));
    continue_search(context, search, reply);
  });
}

}  // namespace

void list_drops(Context& context, const Request& request, const Reply& reply) {
  continue_search(context, std::make_shared<Progress>(Progress{read_conditions(request.target)}), reply);
}

}  // namespace freshgate::admin
