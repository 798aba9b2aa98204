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
using document::Writer;

constexpr auto clock_names = policy::words("auto", "assume_correct", "require_sync");

void write_connections(Writer& json, const Backend& backend, const StatusView& status) {
  const config::Config& config = backend.loaded().config;
  json.key("listeners").begin_array();
  for (const config::Url& url : backend.listener_urls()) json.value(url.to_string());
  json.end_array().key("upstreams").begin_array();
  for (std::size_t i = 0; i < status.upstreams.size(); ++i) {
    const core::UpstreamView& upstream = status.upstreams[i];
    const std::vector<config::Url>& urls = config.upstreams.at(i).urls;
    json.begin_object()
        .field("name", upstream.name)
        .field("url", urls[upstream.url % urls.size()].to_string())
        .field("reachable", upstream.reachable)
        .field("connections", upstream.connections)
        .field("last_error", unless_empty(upstream.last_error))
        .end_object();
  }
  json.end_array();
}

void write_devices(Writer& json, const StatusView& status) {
  json.key("devices").begin_object();
  for (std::size_t state = 0; state < status.devices.size(); ++state) {
    json.field(name_of(static_cast<core::DeviceState>(state)), status.devices[state]);
  }
  json.field("full", status.devices_full).field("catching_up", status.devices_catching_up);
  json.field("stalled", status.devices_stalled).end_object();
}

void write_messages(Writer& json, const StatusView& status, const DropCounts& drops) {
  json.key("messages").begin_object();
  for (const auto& [name, counts] :
       {std::pair("received", status.counters.received), std::pair("delivered", status.counters.delivered)}) {
    json.key(name).begin_object().field("to_device", counts[0]).field("from_device", counts[1]).end_object();
  }
  json.field("dropped", drops.dropped()).field("observed", drops.observed()).end_object();
  write_usage(json, "queued", status.stored[0]);
  write_usage(json, "spooled", status.stored[1]);
  json.field("state_values", status.state_values);
}

void write_policy(Writer& json, const config::Loaded& loaded) {
  json.key("policy").begin_object();
  json.field("file", unless_empty(loaded.policy_path)).field("etag", entity_tag(loaded.policy_text));
  json.field("rules", loaded.policy->rules().size()).field("observing", observing_rules(loaded));
  json.field("tests", loaded.policy_tests).end_object();
  write_sentences(json, "warnings", loaded.warnings);
}

void write_last_reload(Writer& json, const ReloadHistory& reloads) {
  json.key("last_reload");
  if (!reloads.last_time) {
    json.value(nullptr);
    return;
  }
  json.begin_object().field("time_ms", unix_ms(*reloads.last_time));
  json.field("error", unless_empty(reloads.last_error)).end_object();
}

}  // namespace

void get_health(Context& /*context*/, const Request& /*request*/, const Reply& reply) {
  reply(Response::text("ok\n"));
}

void get_readiness(Context& context, const Request& /*request*/, const Reply& reply) {
  const auto problem = why_not_ready(context, context.gateway().status());
  reply(problem ? Response::text(std::string(*problem) + '\n', 503) : Response::text("ready\n"));
}

void get_status(Context& context, const Request& /*request*/, const Reply& reply) {
  Backend& backend = context.backend;
  const StatusView status = context.gateway().status();
  const config::Config& config = backend.loaded().config;
  const core::Clocks clocks = backend.clocks();

  Writer json;
  json.begin_object().field("version", FRESHGATE_VERSION).field("uptime_ms", context.uptime().count());
  json.field("ready", !why_not_ready(context, status)).key("alarms").begin_array();
  for (const Alarm& alarm : alarms(context, status)) {
    json.begin_object().field("name", alarm.name).field("text", alarm.text).end_object();
  }
  json.end_array().key("clock").begin_object().field("now_ms", unix_ms(clocks.wall));
  json.field("mode", clock_names[static_cast<std::size_t>(config.clock)]);
  json.field("synchronised", clocks.synchronised).field("trusted", status.clock_trusted).end_object();
  write_connections(json, backend, status);
  json.field("connections", backend.connections().open);
  write_devices(json, status);
  write_messages(json, status, backend.drop_counts());
  json.key("store").begin_object().field("file_bytes", backend.store().size_on_disk());
  json.field("limit_bytes", config.limits.store_size).field("disk_full", status.disk_full).end_object();
  write_policy(json, backend.loaded());
  write_last_reload(json, context.reloads);
  reply(Response::json(json.end_object().take()));
}

void get_activity(Context& context, const Request& /*request*/, const Reply& reply) {
  const std::vector<Activity::Counts> steps = context.activity.steps();
  Writer json;
  json.begin_object().field("step_ms", Activity::step.count()).field("max_steps", Activity::max_steps);
  for (const auto& [name, count] : {std::pair("delivered", &Activity::Counts::delivered),
                                    std::pair("dropped", &Activity::Counts::dropped),
                                    std::pair("observed", &Activity::Counts::observed)}) {
    json.key(name).begin_array();
    for (const Activity::Counts& step : steps) json.value(step.*count);
    json.end_array();
  }
  reply(Response::json(json.end_object().take()));
}

}  // namespace freshgate::admin
