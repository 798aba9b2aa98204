// The route for Prometheus. No label comes from a device or a message, so the number of series is bounded.
#include <algorithm>
#include <cstdio>
#include <ctime>

#include <unistd.h>

#include "policy/names.hpp"
#include "policy/policy.hpp"
#include "proxy/admin/exposition.hpp"
#include "proxy/admin/health.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"
#include "proxy/store/store.hpp"

namespace freshgate::admin {
namespace {

using core::StatusView;

void add_drops(Exposition& out, const DropCounts& counts, DropCounts::ByReason DropCounts::Row::* kind) {
  for (const auto& [rule, row] : counts.rows()) {
    for (std::size_t reason = 0; reason < policy::drop_reason_count; ++reason) {
      const std::uint64_t count = (row.*kind)[reason];
      if (count > 0) out.sample(count, {{"rule", rule}, {"reason", policy::drop_reason_names[reason]}});
    }
  }
}

void add_messages(Exposition& out, const StatusView& status, const DropCounts& drops) {
  const core::Counters& counters = status.counters;
  out.metric("freshgate_received_total", "Messages received.").by_direction(counters.received);
  out.metric("freshgate_delivered_total", "Messages passed on.").by_direction(counters.delivered);
  out.metric("freshgate_stored_total", "Messages written to a queue or a spool.")
      .by_direction(counters.stored);
  add_drops(out.metric("freshgate_dropped_total", "Messages dropped."), drops, &DropCounts::Row::dropped);
  add_drops(out.metric("freshgate_would_drop_total", "Messages that only observe mode let pass."), drops,
            &DropCounts::Row::observed);
  out.metric("freshgate_stale_resets_total", "Connections reset with a stale command in their socket.")
      .sample(counters.stale_resets);
}

void add_commands(Exposition& out, core::JournalCounts counts, const policy::Policy& rules) {
  // A series that begins at 0 lets increase() see its first command.
  for (const policy::Rule& rule : rules.rules()) {
    if (rule.kind == policy::Kind::command) counts.of(rule.name);
  }
  out.metric("freshgate_commands_total", "Commands that have reached each outcome; one passes several.");
  for (const auto& [rule, row] : counts.by_rule) {
    for (std::size_t outcome = 0; outcome < row.size(); ++outcome)
      out.sample(row[outcome], {{"rule", rule}, {"outcome", policy::command_outcome_names[outcome]}});
  }
  out.metric("freshgate_commands_awaiting_reply", "Commands whose answer is not overdue yet.")
      .sample(counts.awaiting_reply);
  out.histogram("freshgate_command_delivery_seconds", "From a command's arrival here to its delivery.",
                counts.delivery);
  out.histogram("freshgate_command_reply_seconds", "From writing a command to the device's answer.",
                counts.reply);
}

void add_store(Exposition& out, const StatusView& status, Backend& backend) {
  const auto& [queued, spooled] = status.stored;
  out.metric("freshgate_queued_messages", "Messages waiting on disk.")
      .by_direction({queued.messages, spooled.messages});
  out.metric("freshgate_queued_bytes", "What they count against the limits.")
      .by_direction({queued.bytes, spooled.bytes});
  out.metric("freshgate_store_limit_bytes", "The limit store_size.")
      .sample(backend.loaded().config.limits.store_size);
  out.metric("freshgate_store_file_bytes", "Size of the database and its log.")
      .sample(backend.store().size_on_disk());
  out.metric("freshgate_store_damaged", "1 if a damaged database was set aside at the start.")
      .sample(backend.store().set_aside().has_value());
  out.metric("freshgate_disk_full", "1 while the disk is full or failing.").sample(status.disk_full);
  out.metric("freshgate_state_values", "Last values kept of state topics.").sample(status.state_values);
}

void add_devices(Exposition& out, const StatusView& status, const ConnectionCounts& connections) {
  out.metric("freshgate_devices", "Devices in each state.");
  for (std::size_t state = 0; state < status.devices.size(); ++state) {
    out.sample(status.devices[state], {{"state", name_of(static_cast<core::DeviceState>(state))}});
  }
  out.metric("freshgate_devices_full", "Devices with no room to store more.").sample(status.devices_full);
  out.metric("freshgate_devices_catching_up",
             "Subscribers to commands whose backlog at the broker has not ended.")
      .sample(status.devices_catching_up);
  out.metric("freshgate_devices_stalled", "Devices whose ping to the broker is overdue.")
      .sample(status.devices_stalled);
  out.metric("freshgate_devices_stranded", "Devices whose spool waits for a login or an operator.")
      .sample(status.devices_stranded);
  out.metric("freshgate_devices_crowded_out",
             "Devices not held because others needed their connection or its memory.")
      .sample(status.devices_crowded_out);
  out.metric("freshgate_device_limit_reached",
             "1 if a device was forgotten or refused for lack of room in the last hour.")
      .sample(status.at_device_limit);
  out.metric("freshgate_retained_full", "1 while messages are not retained for lack of room.")
      .sample(status.retained_full);
  out.metric("freshgate_connections", "Open connections from devices.").sample(connections.open);
  out.metric("freshgate_connections_refused_total", "Connections turned away at a limit.")
      .sample(connections.refused);
  out.metric("freshgate_logins_total", "Logins by outcome.")
      .sample(status.counters.logins_accepted, {{"outcome", "accepted"}})
      .sample(status.counters.logins_cut_off, {{"outcome", "cut_off"}})
      .sample(status.counters.logins_refused, {{"outcome", "refused"}});
  out.metric("freshgate_protocol_errors_total", "Connections closed for breaking the protocol.")
      .sample(status.counters.protocol_errors);
}

void add_upstreams(Exposition& out, const StatusView& status) {
  out.metric("freshgate_upstream_up", "1 if the broker answered last time; absent before the first attempt.");
  for (const core::UpstreamView& upstream : status.upstreams) {
    if (upstream.reachable) out.sample(*upstream.reachable, {{"upstream", upstream.name}});
  }
  out.metric("freshgate_upstream_connections", "Open connections to the broker.");
  for (const core::UpstreamView& upstream : status.upstreams) {
    out.sample(upstream.connections, {{"upstream", upstream.name}});
  }
}

void add_data_use(Exposition& out, const StatusView& status, Backend& backend) {
  std::vector<std::pair<std::string_view, core::DataUse>> uses;
  uses.reserve(status.upstreams.size());
  for (const core::UpstreamView& upstream : status.upstreams)
    uses.emplace_back(upstream.name, backend.data_use(uses.size()));
  out.metric("freshgate_upstream_bytes_total", "Bytes to and from the broker, with TLS, TCP and IP headers.");
  for (const auto& [name, use] : uses) {
    out.sample(use.sent, {{"upstream", name}, {"direction", "sent"}})
        .sample(use.received, {{"upstream", name}, {"direction", "received"}});
  }
  out.metric("freshgate_upstream_month_bytes", "Those of 30 days at the last week's rate; absent at first.");
  for (const auto& [name, use] : uses) {
    if (use.a_month) out.sample(*use.a_month, {{"upstream", name}});
  }
}

void add_program(Exposition& out, const StatusView& status, const Context& context) {
  const config::Loaded& loaded = context.backend.loaded();
  const std::size_t observing = observing_rules(loaded);
  out.metric("freshgate_build_info", "The version.").sample(1, {{"version", FRESHGATE_VERSION}});
  out.metric("freshgate_ready", "1 if /readyz succeeds.").sample(!why_not_ready(context, status));
  out.metric("freshgate_clock_trusted", "1 if the wall clock is trusted.").sample(status.clock_trusted);
  out.metric("freshgate_policy_rules", "Rules in force.")
      .sample(loaded.policy->rules().size() - observing, {{"mode", "enforce"}})
      .sample(observing, {{"mode", "observe"}});
  out.metric("freshgate_reloads_total", "Reloads by outcome.")
      .sample(context.reloads.succeeded, {{"outcome", "succeeded"}})
      .sample(context.reloads.failed, {{"outcome", "failed"}});
  out.metric("freshgate_last_reload_successful", "0 if the last reload failed.")
      .sample(context.reloads.last_error.empty());
  out.metric("freshgate_log_lines_omitted_total", "Log lines that were not written.")
      .sample(log::counts().suppressed, {{"cause", "rate_limit"}})
      .sample(log::counts().lost, {{"cause", "slow_reader"}});
}

std::optional<std::uint64_t> resident_bytes() {
  std::FILE* const file = std::fopen("/proc/self/statm", "re");
  if (file == nullptr) return std::nullopt;
  unsigned long long pages = 0;
  const bool known = std::fscanf(file, "%*u %llu", &pages) == 1;
  std::fclose(file);
  return known ? std::optional<std::uint64_t>(pages * sysconf(_SC_PAGESIZE)) : std::nullopt;
}

void add_process(Exposition& out, const Context& context) {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  out.metric("freshgate_uptime_seconds", "Time since the start, whatever the wall clock did.")
      .seconds(static_cast<double>(context.uptime().count()) / 1e3);
  out.metric("process_cpu_seconds_total", "Processor time used.")
      .seconds(static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9);
  out.metric("process_resident_memory_bytes", "Memory in use.");
  if (const auto bytes = resident_bytes()) out.sample(*bytes);
}

}  // namespace

void get_metrics(Context& context, const Request& /*request*/, const Reply& reply) {
  const StatusView status = context.gateway().status();
  Exposition out;
  add_messages(out, status, context.backend.drop_counts());
  add_commands(out, context.backend.gateway().journal_counts(), *context.backend.loaded().policy);
  add_store(out, status, context.backend);
  add_devices(out, status, context.backend.connections());
  add_upstreams(out, status);
  add_data_use(out, status, context.backend);
  add_program(out, status, context);
  add_process(out, context);
  reply({200, "text/plain; version=0.0.4; charset=utf-8", out.take()});
}

}  // namespace freshgate::admin
