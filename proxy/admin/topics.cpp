// The routes for the traffic that was seen, and a policy for it.
#include "core/gateway/gateway.hpp"
#include "policy/names.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/traffic/census.hpp"
#include "proxy/traffic/suggest.hpp"

namespace freshgate::admin {
namespace {

// A job is copied on its way to the worker.
std::shared_ptr<std::vector<traffic::Tally>> tallies_now(const Context& context) {
  return std::make_shared<std::vector<traffic::Tally>>(context.backend.census().tallies());
}

Json tally_json(const traffic::Tally& tally, const policy::Policy& rules, core::Instant now) {
  const policy::Rule* rule = rules.rule_named(tally.label);
  const traffic::Sample& latest = tally.latest();
  const traffic::Expiries& expiries = tally.expiries;
  return {{"filter", tally.filter},
          {"direction", policy::direction_names.at(core::index_of(tally.direction))},
          {"count", tally.count},
          {"per_minute", tally.rate.in_last_minute(now)},
          {"idle_ms", (now - tally.last).count()},
          {"retained", tally.retained},
          {"expiry",
           expiries.count == 0
               ? Json()
               : Json{{"count", expiries.count}, {"least_s", expiries.least}, {"most_s", expiries.most}}},
          {"rule", unless_empty(tally.label)},
          {"kind", rule != nullptr ? Json(name_of(rule->kind)) : Json()},
          {"mode", rule != nullptr ? Json(name_of(rule->mode)) : Json()},
          {"example",
           {{"topic", latest.topic},
            {"device", latest.device},
            {"payload", payload_json(latest.payload, latest.payload_size)}}}};
}

bool is_found(const Search& search, const traffic::Tally& tally) {
  return std::ranges::any_of(tally.samples, [&](const traffic::Sample& sample) {
    return search.finds({tally.filter, tally.label, sample.device}, sample.topic);
  });
}

Json suggestion_json(const traffic::Suggestion& suggestion) {
  constexpr auto guess_kinds = policy::words("system", "command", "state");
  Json guesses = Json::array();
  for (const traffic::Guess& guess : suggestion.guesses) {
    guesses.push_back({{"name", guess.name},
                       {"kind", guess_kinds.at(static_cast<std::size_t>(guess.kind))},
                       {"topics", guess.topics},
                       {"reasons", guess.reasons},
                       {"doubts", guess.doubts}});
  }
  Json stopped = Json::array();
  for (const auto& message : suggestion.would_stop)
    stopped.push_back({{"topic", message.topic}, {"reason", name_of(message.reason)}});
  return {{"policy", suggestion.policy},
          {"guesses", guesses},
          {"left_alone", suggestion.left_alone},
          {"would_stop", stopped}};
}

}  // namespace

void list_topics(Context& context, const Request& request, const Reply& reply) {
  context.run_aside(
      [search = read_search(request.target), start = NameCursor(request.target),
       limit = page_limit(request.target), tallies = tallies_now(context),
       forgotten = context.backend.census().forgotten(), rules = context.backend.loaded().policy,
       now = context.gateway().now()] {
        NameCursor cursor = start;
        Page page;
        std::string place;
        bool more = false;
        for (const traffic::Tally& tally : traffic::by_rule(std::move(*tallies), *rules)) {
          const std::string variant = std::to_string(core::index_of(tally.direction)) + tally.label;
          if (!cursor.is_past(tally.filter, variant) || !is_found(search, tally)) continue;
          more = page.size() == limit || page.is_full();
          if (more) break;
          place = cursor_text(tally.filter, variant);
          page.add(tally_json(tally, *rules, now));
        }
        return Response::json(
            {{"topics", page.take()}, {"forgotten", forgotten}, {"next", more ? Json(place) : Json()}});
      },
      reply);
}

void get_suggestion(Context& context, const Request& /*request*/, const Reply& reply) {
  context.run_aside(
      [tallies = tallies_now(context)] {
        return Response::json(suggestion_json(traffic::suggest(std::move(*tallies))));
      },
      reply);
}

}  // namespace freshgate::admin
