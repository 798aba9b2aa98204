// `freshgate fleet status`, as a table, as JSON, or for Prometheus.
#include <algorithm>
#include <array>

#include "proxy/admin/exposition.hpp"
#include "proxy/cli/fleet/roster.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/text.hpp"
#include "util/json.hpp"

namespace freshgate::cli {
namespace {

// The broker keeps "online" for ever if it restarts while a site is cut off. So a status that does not look
// recent is not believed until the site has been asked, and a wrong clock costs only that question.
bool looks_recent(const Site& site) {
  constexpr double slack_ms = 5000;
  const double age_ms = static_cast<double>(net::wall_now().count()) -
                        static_cast<double>(site.status["clock"]["now_ms"].number());
  return site.state == Site::State::retained && age_ms > -slack_ms &&
         age_ms < static_cast<double>(site.status["interval_ms"].number()) + slack_ms;
}

struct SiteRow {
  const Site* site;
  bool was_asked;

  const Json& status() const { return site->status; }
  bool is_online() const {
    return site->state == Site::State::heard || (site->state == Site::State::retained && !was_asked);
  }
  std::string state() const {
    return is_online() ? "online" : site->state == Site::State::offline ? "offline" : "silent";
  }
  bool refused_policy() const {
    const std::string result = status()["orders"]["last_policy"]["result"].text();
    return !result.empty() && result != "done" && result != "begun";
  }
};

std::string notes_on_site(const SiteRow& row) {
  if (row.site->state == Site::State::unknown) return "the broker has no status of it";
  std::string notes;
  const auto add = [&notes](const std::string& note) { notes += (notes.empty() ? "" : "; ") + note; };
  for (const Json& alarm : row.status()["alarms"].items()) add(alarm.text());
  const Json orders = row.status()["orders"];
  if (row.refused_policy()) add("refused its last policy: " + orders["last_policy"]["detail"].text());
  if (const std::int64_t refused = orders["refused"].number(); refused > 0)
    add(count_text(refused, "order") + " turned away, the last as " +
        orders["last_refusal"]["result"].text());
  return notes;
}

std::string fleet_table(const std::vector<SiteRow>& rows) {
  Table table;
  table.add({"SITE", "STATE", "VERSION", "POLICY", "UP", "CLOCK", "CONNECTIONS", "QUEUED", "SPOOLED",
             "DROPPED", "SENT", "RECEIVED", "NOTES"});
  for (const SiteRow& row : rows) {
    const Json& status = row.status();
    const Json totals = status["totals"];
    const auto shown = [](const Json& value, std::string (*text)(std::int64_t)) {
      return value.is_null() ? "" : text(value.number());
    };
    table.add({row.site->topic, row.state(), status["version"].text(), status["policy_version"].text(),
               shown(status["uptime_ms"], span_text),
               status["clock"].is_null()           ? ""
               : status["clock"]["trusted"].flag() ? "trusted"
                                                   : "untrusted",
               totals["connections"].text(), totals["queued"].text(), totals["spooled"].text(),
               totals["dropped"].text(), shown(status["uplink"]["sent_bytes"], size_text),
               shown(status["uplink"]["received_bytes"], size_text), notes_on_site(row)});
  }
  return table.take() + std::to_string(std::ranges::count_if(rows, &SiteRow::is_online)) + " of " +
         count_text(std::ssize(rows), "site") + " online.\n";
}

std::string fleet_json(const std::vector<SiteRow>& rows) {
  util::Json sites = util::Json::array();
  for (const SiteRow& row : rows) {
    util::Json site{{"site", row.site->topic}, {"state", row.state()}, {"online", row.is_online()}};
    const util::Json status = util::Json::parse(row.status().source(), nullptr, false);
    if (status.is_object()) site.insert(status.begin(), status.end());
    sites.push_back(std::move(site));
  }
  return util::json_text({{"sites", sites}}) + '\n';
}

struct SiteMetric {
  std::string_view name;
  std::string_view help;
  std::string_view group;
  std::string_view key;
};

constexpr std::array site_metrics{
    SiteMetric{"freshgate_site_connections", "Open connections from devices.", "totals", "connections"},
    SiteMetric{"freshgate_site_devices_away", "Absent devices that have a session.", "totals",
               "devices_away"},
    SiteMetric{"freshgate_site_received_total", "Messages received.", "totals", "received"},
    SiteMetric{"freshgate_site_delivered_total", "Messages passed on.", "totals", "delivered"},
    SiteMetric{"freshgate_site_dropped_total", "Messages dropped.", "totals", "dropped"},
    SiteMetric{"freshgate_site_observed_total", "Messages that observe mode would have dropped.", "totals",
               "observed"},
    SiteMetric{"freshgate_site_queued_messages", "Messages stored for devices.", "totals", "queued"},
    SiteMetric{"freshgate_site_spooled_messages", "Messages stored for the broker.", "totals", "spooled"},
    SiteMetric{"freshgate_site_uplink_sent_bytes_total", "Bytes sent to brokers.", "uplink", "sent_bytes"},
    SiteMetric{"freshgate_site_uplink_received_bytes_total", "Bytes received from brokers.", "uplink",
               "received_bytes"},
    SiteMetric{"freshgate_site_orders_refused_total", "Orders turned away.", "orders", "refused"}};

std::string fleet_metrics(std::vector<SiteRow> rows) {
  admin::Exposition out;
  const auto for_each_site = [&](std::string_view name, std::string_view help, const auto& value_of) {
    out.metric(name, help);
    for (const SiteRow& row : rows)
      out.sample(static_cast<std::uint64_t>(std::max<std::int64_t>(value_of(row), 0)),
                 {{"site", row.site->topic}});
  };
  for_each_site("freshgate_site_online", "1 if the site is online, 0 if it is offline or silent.",
                [](const SiteRow& row) { return row.is_online() ? 1 : 0; });
  // The last figures of a silent site would pass for today's.
  std::erase_if(rows, [](const SiteRow& row) { return !row.is_online(); });
  out.metric("freshgate_site_info", "The site's versions.");
  for (const SiteRow& row : rows)
    out.sample(1, {{"site", row.site->topic},
                   {"version", row.status()["version"].text()},
                   {"policy_version", row.status()["policy_version"].text()}});
  out.metric("freshgate_site_alarm", "1 for each alarm that is raised.");
  for (const SiteRow& row : rows) {
    for (const Json& alarm : row.status()["alarms"].items())
      out.sample(1, {{"site", row.site->topic}, {"alarm", alarm.text()}});
  }
  for_each_site("freshgate_site_policy_refused", "1 if the last policy that was pushed is not in force.",
                [](const SiteRow& row) { return row.refused_policy() ? 1 : 0; });
  for_each_site("freshgate_site_clock_trusted", "1 if the site trusts its clock.",
                [](const SiteRow& row) { return row.status()["clock"]["trusted"].flag() ? 1 : 0; });
  for_each_site("freshgate_site_uptime_seconds", "Time since the start, as of the status.",
                [](const SiteRow& row) { return row.status()["uptime_ms"].number() / 1000; });
  for (const SiteMetric& metric : site_metrics)
    for_each_site(metric.name, metric.help,
                  [&](const SiteRow& row) { return row.status()[metric.group][metric.key].number(); });
  return out.take();
}

}  // namespace

int show_fleet(const FleetCommand& command) {
  Roster roster(command);
  std::vector<SiteRow> rows;
  std::vector<Site*> doubted;
  for (Site* site : roster.sites()) {
    rows.push_back({site, site->state != Site::State::heard && !looks_recent(*site)});
    if (rows.back().was_asked) doubted.push_back(site);
  }
  roster.ask(doubted);
  print(command.prometheus ? fleet_metrics(rows) : command.json ? fleet_json(rows) : fleet_table(rows));
  const auto is_well = [](const SiteRow& row) { return row.is_online() && !row.refused_policy(); };
  // A collector would throw the text away just when it says that a site is down.
  return command.prometheus || std::ranges::all_of(rows, is_well) ? 0 : exit_site_failed;
}

}  // namespace freshgate::cli
