// Readiness and alarms, in sentences.
#include "proxy/admin/health.hpp"

#include <algorithm>

#include "policy/policy.hpp"
#include "proxy/store/store.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

std::string devices_text(std::size_t count) {
  return std::to_string(count) + (count == 1 ? " device" : " devices");
}

}  // namespace

std::optional<std::string_view> why_not_ready(const Context& context, const core::StatusView& status) {
  if (context.backend.stopping()) return "freshgate is stopping";
  if (status.disk_full) return "the disk is full or failing, so no message can be stored";
  return std::nullopt;
}

std::vector<Alarm> alarms(const Context& context, const core::StatusView& status) {
  std::vector<Alarm> list;
  if (status.disk_full)
    list.push_back({"disk_full", "The disk is full or failing, so no message can be stored."});
  if (const auto& damaged = context.backend.store().set_aside())
    list.push_back({"store_damaged", damaged->sentence()});
  for (const core::UpstreamView& upstream : status.upstreams) {
    if (upstream.reachable.value_or(true)) continue;
    list.push_back({"cut_off", "The last attempt to reach the upstream " + document::quote(upstream.name) +
                                   ", which is tried only when a device needs it, failed" +
                                   (upstream.last_error.empty() ? "." : ": " + upstream.last_error)});
  }
  if (status.devices_full > 0) {
    list.push_back(
        {"queue_full", "There is no room to store more for " + devices_text(status.devices_full) + "."});
  }
  if (status.devices_stalled > 0) {
    list.push_back({"stalled", "The broker is late in answering pings for " +
                                   devices_text(status.devices_stalled) + "."});
  }
  if (!status.clock_trusted) {
    list.push_back({"clock_untrusted",
                    "The clock is not synchronised, so times may be wrong, and commands stored "
                    "before a reboot are dropped."});
  }
  if (!context.reloads.last_error.empty()) {
    list.push_back(
        {"reload_failed", "The last reload failed, and the earlier configuration is still in force: " +
                              context.reloads.last_error});
  }
  return list;
}

std::size_t observing_rules(const config::Loaded& loaded) {
  return std::ranges::count(loaded.policy->rules(), policy::Mode::observe, &policy::Rule::mode);
}

}  // namespace freshgate::admin
