// Readiness and alarms, in sentences.
#include "proxy/admin/health.hpp"

#include <algorithm>
#include <chrono>

#include "policy/policy.hpp"
#include "proxy/admin/drop_counts.hpp"
#include "proxy/store/store.hpp"
#include "util/document/reader.hpp"
#include "util/document/units.hpp"

namespace freshgate::admin {
namespace {

constexpr std::chrono::hours unknown_age_alarm_lasts{1};

std::string devices_text(std::size_t count) {
  return std::to_string(count) + (count == 1 ? " device" : " devices");
}

// A check knows the present. Without one there is only the last attempt that a device needed.
std::optional<std::string> why_cut_off(const core::StatusView& status, const core::UpstreamView& upstream,
                                       const std::optional<BrokerChecks::Finding>& check) {
  using enum BrokerChecks::Result;
  const std::string name = document::quote(upstream.name);
  const BrokerChecks::Result result = check ? check->result : pending;
  if (result == silent) return "The broker of the upstream " + name + " does not answer.";
  if (result == failed) return "The upstream " + name + " cannot be reached: " + check->detail;
  if (upstream.own_refusal && upstream.reachable.value_or(true)) {
    return "The broker of the upstream " + name +
           " refuses the gateway's own login: " + std::string(codec::describe(*upstream.own_refusal)) +
           ". Check \"login\", and reload.";
  }
  if (upstream.reachable.value_or(true)) return std::nullopt;
  const std::string cause = upstream.last_error.empty() ? "." : ": " + upstream.last_error;
  if (upstream.is_site)
    return "The uplink to " + name + " is down, so devices reach only each other and the rest is spooled" +
           cause;
  if (result != answered) {
    return "The last attempt to reach the upstream " + name +
           ", which is tried only when a device needs it, failed" + cause;
  }
  if (status.devices[static_cast<std::size_t>(core::DeviceState::cut_off)] == 0) return std::nullopt;
  return "The broker of the upstream " + name +
         " answers, but devices are still cut off. The last login failed" + cause;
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
  for (std::size_t i = 0; i < status.upstreams.size(); ++i) {
    if (auto text = why_cut_off(status, status.upstreams[i], context.broker_checks.finding(i)))
      list.push_back({"cut_off", std::move(*text)});
  }
  if (status.devices_full > 0) {
    list.push_back({"queue_full", "There is no room to store more for " + devices_text(status.devices_full) +
                                      (status.devices_full == 1 ? ", " : ", among them ") +
                                      document::quote(status.first_full) + "."});
  }
  if (status.devices_stranded > 0) {
    list.push_back({"spool_stranded", "Messages from " + devices_text(status.devices_stranded) +
                                          (status.devices_stranded == 1 ? ", " : ", among them ") +
                                          document::quote(status.first_stranded) +
                                          ", cannot go to the broker. The list of devices says why."});
  }
  if (status.devices_crowded_out > 0) {
    list.push_back(
        {"broker_full", "Holding has stopped, to make way for others, for " +
                            devices_text(status.devices_crowded_out) +
                            ". The broker takes no more connections, or a queue has no room for a "
                            "large message. Raise the limit, or forget those that will not come back."});
  }
  if (status.at_device_limit) {
    list.push_back({"device_limit",
                    "In the last hour a device was forgotten or refused for lack of room. Forget those that "
                    "will not come back, or raise limits.max_devices or limits.store_size."});
  }
  if (status.retained_full) {
    list.push_back({"retained_full",
                    "Messages are not retained for lack of room; the drops name them. Clear some "
                    "retained messages, or raise limits.max_state_values or limits.state_size."});
  }
  if (status.devices_stalled > 0) {
    list.push_back({"stalled", "The broker is late in answering pings for " +
                                   devices_text(status.devices_stalled) + "."});
  }
  if (const auto& drop = context.backend.drop_counts().last_unknown_age();
      drop && std::chrono::abs(context.backend.clocks().wall - drop->time) < unknown_age_alarm_lasts) {
    list.push_back(
        {"unknown_age",
         "A message under the rule " + document::quote(drop->rule) +
             " was dropped because its age could not be known. It may have been fresh. Give the rule a "
             "\"timestamp\", "
             "or have its senders set one Message Expiry Interval and name that in \"sent_expiry\"."});
  }
  if (status.life_against_probe_interval) {
    list.push_back({"probe_interval", "Some commands live for only " +
                                          document::format_duration(*status.life_against_probe_interval) +
                                          ", which a stall could outlast unseen between two probes. The "
                                          "probe_interval setting is not obeyed; remove it."});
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
