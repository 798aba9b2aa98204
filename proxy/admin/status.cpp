// The routes that say how the proxy is doing.
#include "core/gateway/gateway.hpp"
#include "policy/names.hpp"
#include "policy/policy.hpp"
#include "proxy/admin/health.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/store/store.hpp"

namespace freshgate::admin {
namespace {

using core::StatusView;

constexpr auto clock_names = policy::words("auto", "assume_correct", "require_sync");
constexpr auto check_names = policy::words("answered", "closed", "pending", "silent", "failed");

Json listeners_json(const Backend& backend) {
  Json list = Json::array();
  for (const config::Url& url : backend.listener_urls()) list.push_back(url.to_string());
  return list;
}

Json check_json(const std::optional<BrokerChecks::Finding>& finding) {
  if (!finding) return nullptr;
  return {{"result", check_names[static_cast<std::size_t>(finding->result)]},
          {"detail", unless_empty(finding->detail)}};
}

Json data_json(const core::DataUse& use) {
  return {{"sent_bytes", use.sent},
          {"received_bytes", use.received},
          {"month_bytes", use.a_month},
          {"measured_ms", use.measured_for.count()}};
}

Json upstreams_json(const Context& context, const StatusView& status) {
  const config::Config& config = context.backend.loaded().config;
  Json list = Json::array();
  for (std::size_t i = 0; i < status.upstreams.size(); ++i) {
    const core::UpstreamView& upstream = status.upstreams[i];
    const std::vector<config::Url>& urls = config.upstreams.at(i).urls;
    list.push_back({{"name", upstream.name},
                    {"url", urls[upstream.url % urls.size()].to_string()},
                    {"reachable", upstream.reachable},
                    {"connections", upstream.connections},
                    {"last_error", unless_empty(upstream.last_error)},
                    {"data", data_json(context.backend.data_use(i))},
                    {"check", check_json(context.broker_checks.finding(i))}});
  }
  return list;
}

Json alarms_json(const std::vector<Alarm>& raised) {
  Json list = Json::array();
  for (const Alarm& alarm : raised) list.push_back({{"name", alarm.name}, {"text", alarm.text}});
  return list;
}

Json devices_json(const StatusView& status) {
  Json json;
  for (std::size_t state = 0; state < status.devices.size(); ++state) {
    json[name_of(static_cast<core::DeviceState>(state))] = status.devices[state];
  }
  json["full"] = status.devices_full;
  json["catching_up"] = status.devices_catching_up;
  json["stalled"] = status.devices_stalled;
  return json;
}

Json messages_json(const StatusView& status, const DropCounts& drops) {
  const auto by_direction = [](const auto& counts) {
    return Json{{"to_device", counts[0]}, {"from_device", counts[1]}};
  };
  return {{"received", by_direction(status.counters.received)},
          {"delivered", by_direction(status.counters.delivered)},
          {"dropped", drops.dropped()},
          {"observed", drops.observed()}};
}

Json policy_json(const config::Loaded& loaded) {
  return {{"file", unless_empty(loaded.policy_path)},
          {"etag", entity_tag(loaded.policy_text)},
          {"rules", loaded.policy->rules().size()},
          {"observing", observing_rules(loaded)},
          {"tests", loaded.policy_tests}};
}

Json last_reload_json(const ReloadHistory& reloads) {
  if (!reloads.last_time) return nullptr;
  return {{"time_ms", unix_ms(*reloads.last_time)}, {"error", unless_empty(reloads.last_error)}};
}

}  // namespace

void get_health(Context& /*context*/, const Request& /*request*/, const Reply& reply) {
  reply(Response::text("ok\n"));
}

void get_readiness(Context& context, const Request& /*request*/, const Reply& reply) {
  const auto problem = why_not_ready(context, context.gateway().status());
  reply(problem ? Response::text(std::string(*problem) + '\n', 503) : Response::text("ready\n"));
}

void get_status(Context& context, const Request& request, const Reply& reply) {
  if (request.target.flag("check").value_or(false)) context.broker_checks.ask();
  Backend& backend = context.backend;
  const StatusView status = context.gateway().status();
  const config::Config& config = backend.loaded().config;
  const core::Clocks clocks = backend.clocks();

  reply(Response::json({
      {"version", FRESHGATE_VERSION},
      {"uptime_ms", context.uptime().count()},
      {"ready", !why_not_ready(context, status)},
      {"alarms", alarms_json(alarms(context, status))},
      {"clock",
       {{"now_ms", unix_ms(clocks.wall)},
        {"mode", clock_names[static_cast<std::size_t>(config.clock)]},
        {"synchronised", clocks.synchronised},
        {"trusted", status.clock_trusted}}},
      {"listeners", listeners_json(backend)},
      {"upstreams", upstreams_json(context, status)},
      {"connections", backend.connections().open},
      {"devices", devices_json(status)},
      {"messages", messages_json(status, backend.drop_counts())},
      {"queued", usage_json(status.stored[0])},
      {"spooled", usage_json(status.stored[1])},
      {"state_values", status.state_values},
      {"store",
       {{"file_bytes", backend.store().size_on_disk()},
        {"limit_bytes", config.limits.store_size},
        {"disk_full", status.disk_full}}},
      {"policy", policy_json(backend.loaded())},
      {"warnings", sentences_json(backend.loaded().warnings)},
      {"last_reload", last_reload_json(context.reloads)},
  }));
}

void get_activity(Context& context, const Request& /*request*/, const Reply& reply) {
  const std::vector<Activity::Counts> steps = context.activity.steps();
  Json json{{"step_ms", Activity::step.count()}, {"max_steps", Activity::max_steps}};
  for (const auto& [name, count] : {std::pair("delivered", &Activity::Counts::delivered),
                                    std::pair("dropped", &Activity::Counts::dropped),
                                    std::pair("observed", &Activity::Counts::observed)}) {
    Json& series = json[name] = Json::array();
    for (const Activity::Counts& step : steps) series.push_back(step.*count);
  }
  reply(Response::json(json));
}

}  // namespace freshgate::admin
