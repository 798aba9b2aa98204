// Makes the status, and sends it when it is due.
#include "proxy/app/control/control.hpp"

#include <utility>

#include "core/gateway/gateway.hpp"
#include "proxy/admin/health.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/cli/cli.hpp"
#include "proxy/config/control.hpp"

namespace freshgate::app {
namespace {

constexpr net::Millis look_interval = std::chrono::seconds(2);

util::Json condition_of(const admin::Context& context, const core::StatusView& status, net::Millis interval) {
  util::Json alarms = util::Json::array();
  for (const admin::Alarm& alarm : admin::alarms(context, status)) {
    if (std::find(alarms.begin(), alarms.end(), alarm.name) == alarms.end()) alarms.push_back(alarm.name);
  }
  return {{"online", true},
          {"version", cli::version()},
          {"policy_version", admin::version_id(context.backend.loaded().policy_text)},
          {"alarms", alarms},
          {"interval_ms", interval.count()}};
}

util::Json totals_of(const admin::Context& context, const core::StatusView& status) {
  const auto devices = [&](core::DeviceState state) {
    return status.devices[static_cast<std::size_t>(state)];
  };
  const core::Counters& counters = status.counters;
  using enum core::DeviceState;
  return {{"connections", context.backend.connections().open},
          {"devices_away", devices(holding) + devices(parked)},
          {"received", counters.received[0] + counters.received[1]},
          {"delivered", counters.delivered[0] + counters.delivered[1]},
          {"dropped", context.backend.drop_counts().dropped()},
          {"observed", context.backend.drop_counts().observed()},
          {"queued", status.stored[0].messages},
          {"spooled", status.stored[1].messages}};
}

util::Json uplink_of(admin::Backend& backend) {
  core::DataUse total;
  for (std::size_t upstream = 0; upstream < backend.loaded().config.upstreams.size(); ++upstream) {
    const core::DataUse use = backend.data_use(upstream);
    total.sent += use.sent;
    total.received += use.received;
  }
  return {{"sent_bytes", total.sent}, {"received_bytes", total.received}};
}

}  // namespace

Control::Control(admin::Context& context) : context_(context) {}

void Control::on_event(const core::ControlEvent& event) {
  using enum core::ControlEvent::Kind;
  if (event.kind == order) return desk_.receive(event.payload, event.may_be_repeat);
  event.kind == connected ? pace_.on_connected(context_.loop.now()) : pace_.wish(context_.loop.now());
  timer_.start({});
}

void Control::on_news(OrderDesk::News news) {
  if (news == OrderDesk::News::urgent) {
    pace_.forgive();
    pace_.urge(context_.loop.now());
  } else {
    pace_.wish(context_.loop.now());
  }
  timer_.start({});
}

void Control::look() {
  admin::Backend& backend = context_.backend;
  const net::Millis now = context_.loop.now();
  const net::Millis interval = config::control_of(backend.loaded().config)->interval;
  const core::StatusView view = context_.gateway().status();
  util::Json status = condition_of(context_, view, interval);
  if (status != reported_) pace_.wish(now);
  if (now >= pace_.due(interval)) {
    pace_.on_sent(now);
    reported_ = status;
    status["uptime_ms"] = context_.uptime().count();
    status["clock"] = {{"now_ms", backend.clocks().wall.time_since_epoch().count()},
                       {"trusted", view.clock_trusted}};
    status["totals"] = totals_of(context_, view);
    status["uplink"] = uplink_of(backend);
    status["orders"] = desk_.json();
    backend.gateway().publish_status(util::json_text(status), backend.clocks());
  }
  timer_.start_no_later_than(std::min(pace_.due(interval), now + look_interval));
}

}  // namespace freshgate::app
