// The table of routes, and the way from a request to its handler.
#include "proxy/admin/routes.hpp"

#include <algorithm>

#include "proxy/admin/assets.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

using document::quote;

constexpr std::pair<std::string_view, std::string_view> page_types[] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

void get_description(Context& /*context*/, const Request& /*request*/, const Reply& reply) {
  reply({200, "application/json", std::string(asset("openapi.json").value())});
}

std::optional<Response> page_file(const Target& target) {
  if (target.segments.size() != 1) return std::nullopt;
  const std::string name = target.segments[0].empty() ? "index.html" : target.segments[0];
  const auto bytes = asset(name);
  for (const auto& [ending, type] : page_types) {
    if (bytes && name.ends_with(ending)) return Response{200, type, std::string(*bytes)};
  }
  return std::nullopt;
}

// On a match, what stood for {id}, or empty text.
std::optional<std::string> match(const Route& route, const Target& target) {
  const std::vector<std::string> pattern = Target::parse(route.path).segments;
  if (pattern.size() != target.segments.size()) return std::nullopt;
  std::string id;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "{id}") {
      id = target.segments[i];
    } else if (pattern[i] != target.segments[i]) {
      return std::nullopt;
    }
  }
  return id;
}

// A mistyped filter must not quietly widen a search, or a purge.
void check_parameters(const Route& route, const Target& target) {
  for (const auto& [name, value] : target.query) {
    if (std::ranges::find(route.parameters, name) != route.parameters.end()) continue;
    const auto nearest = document::nearest_name(name, route.parameters);
    throw Refusal(400, "there is no parameter " + quote(name) + " here" +
                           (nearest ? "; did you mean " + quote(*nearest) + "?" : ""));
  }
}

Response wrong_method(const std::string& allowed) {
  Response response = Response::error(405, "this path takes only " + allowed);
  response.headers.emplace_back("Allow", allowed);
  return response;
}

void find_and_call(Context& context, std::string_view method, Request& request, const Reply& reply) {
  std::string allowed;
  for (const Route& route : routes()) {
    auto id = match(route, request.target);
    if (!id) continue;
    if (route.method == method) {
      if (is_api(request.target)) check_parameters(route, request.target);
      request.id = std::move(*id);
      return route.handler(context, request, reply);
    }
    allowed.append(allowed.empty() ? "" : ", ").append(route.method);
  }
  if (!allowed.empty()) return reply(wrong_method(allowed));
  if (auto file = page_file(request.target))
    return reply(method == "GET" ? std::move(*file) : wrong_method("GET"));
  throw Refusal(404,
                "there is no such path; /api/v1/openapi.json lists them, and a / in an id is written %2F");
}

}  // namespace

std::span<const Route> routes() {
  static const Route table[] = {
      {"GET", "/healthz", get_health},
      {"GET", "/readyz", get_readiness},
      {"GET", "/metrics", get_metrics},
      {"GET", "/api/v1/status", get_status, {"check"}},
      {"GET", "/api/v1/activity", get_activity},
      {"GET", "/api/v1/devices", list_devices, {"search", "state", "limit", "cursor"}},
      {"GET", "/api/v1/devices/{id}", get_device, {"by", "upstream", "session"}},
      {"DELETE", "/api/v1/devices/{id}", forget_device, {"by", "upstream", "session"}},
      {"POST", "/api/v1/devices/{id}/release", release_spool, {"by", "upstream", "session", "to"}},
      {"GET",
       "/api/v1/devices/{id}/queue",
       list_queue,
       {"by", "upstream", "session", "direction", "limit", "cursor"}},

      {"GET", "/api/v1/topics", list_topics, {"search", "limit", "cursor"}},
      {"GET", "/api/v1/suggestion", get_suggestion},
      {"DELETE",
       "/api/v1/devices/{id}/queue",
       purge_queue,
       {"by", "upstream", "session", "direction", "before"}},
      {"GET", "/api/v1/retained", list_retained, {"search", "topic", "limit", "cursor"}},
      {"POST", "/api/v1/retained/clear", clear_retained},
      {"GET",
       "/api/v1/drops",
       list_drops,
       {"search", "device", "topic", "rule", "reason", "observed", "since", "until", "after", "limit",
        "cursor"}},
      {"GET",
       "/api/v1/commands",
       list_commands,
       {"search", "number", "device", "id", "topic", "rule", "outcome", "at", "since", "until", "after",
        "limit", "cursor"}},
      {"GET", "/api/v1/commands/stored", find_stored_commands, {"id"}},
      {"DELETE", "/api/v1/commands/{id}", cancel_command},
      {"GET", "/api/v1/policy", get_policy},
      {"PUT", "/api/v1/policy", put_policy, {"overwrite", "in_file"}},
      {"GET", "/api/v1/policy/versions", list_policy_versions},
      {"GET", "/api/v1/policy/versions/{id}", get_policy_version},
      {"POST", "/api/v1/policy/check", check_policy},
      {"POST", "/api/v1/explain", post_explain},
      {"POST", "/api/v1/reload", post_reload},
      {"GET", "/api/v1/openapi.json", get_description},
  };
  return table;
}

bool is_api(const Target& target) {
  return target.segments.front() == "api";
}

bool is_monitoring(const Target& target) {
  return !is_api(target) &&
         std::ranges::any_of(routes(), [&](const Route& route) { return match(route, target).has_value(); });
}

void dispatch(Context& context, std::string_view method, Request request, const Reply& reply) {
  try {
    find_and_call(context, method, request, reply);
  } catch (const Refusal& refusal) {
    reply(Response::error(refusal.status, refusal.what()));
  }
}

}  // namespace freshgate::admin
