// `freshgate fleet push` and `cancel`: one signed order for each site, and one row for its answer.
#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "core/runtime/control.hpp"
#include "policy/load.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/cli/fleet/roster.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/text.hpp"
#include "proxy/config/config.hpp"
#include "proxy/config/policy_file.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace freshgate::cli {
namespace {

constexpr net::Millis life_of_a_cancel = std::chrono::minutes(5);
constexpr std::size_t publish_overhead = 16;

enum class Reaction : std::uint8_t { skipped, awaited, done, not_found, refused, not_sent, offline, silent };

std::string name_of(Reaction reaction) {
  constexpr std::array names{"skipped", "awaited",  "done",    "not_found",
                             "refused", "not_sent", "offline", "silent"};
  return names.at(static_cast<std::size_t>(reaction));
}

struct OrderRow {
  Site* site = nullptr;
  std::string id;
  Reaction reaction = Reaction::skipped;
  std::string reason;  // the gateway's word for a refusal
  std::string detail;

  bool succeeded() const { return reaction == Reaction::done || reaction == Reaction::not_found; }
};

// As a gateway will check it, so that a mistake stops here.
std::string checked_policy(const std::string& path) {
  const document::Document file = document::parse_file(path);
  if (config::kind_of(file) == config::FileKind::configuration)
    throw document::Error({path}, "this is a configuration, not a policy");
  const policy::LoadedPolicy loaded =
      policy::load_policy(document::Node(file), [](const std::string&) -> document::Document {
        throw document::Error({},
                              "a policy that is pushed can include only ready policies, since no order may "
                              "read a gateway's files");
      });
  const std::vector<std::string> failures = config::failing_tests({.loaded = loaded});
  if (!failures.empty())
    throw std::runtime_error("the policy fails " + std::to_string(failures.size()) +
                             " of its own tests: " + failures.front());
  for (const std::string& warning : loaded.warnings) complain("warning: " + warning);
  return file.text;
}

orders::Order draft_order(const FleetCommand& command) {
  if (command.name == FleetCommand::Name::push)
    return {.kind = orders::Kind::policy,
            .subject = checked_policy(command.policy_file),
            .life = command.valid_for};
  return {.kind = orders::Kind::cancel,
          .subject = command.id,
          .life = command.valid_for.value_or(life_of_a_cancel)};
}

// That of an order that was taken comes before that of a copy which was turned away.
std::optional<Json> answer_in(const Json& status, const std::string& id) {
  const Json orders = status["orders"];
  std::vector<Json> answers = orders["recent"].items();
  answers.insert(answers.begin(), {orders["last_policy"], orders["last_cancel"]});
  answers.push_back(orders["last_refusal"]);
  const auto answer = std::ranges::find_if(answers, [&](const Json& one) { return one["id"].text() == id; });
  return answer == answers.end() || (*answer)["result"].text() == "begun" ? std::nullopt
                                                                          : std::optional(*answer);
}

class Rollout {
 public:
  explicit Rollout(const FleetCommand& command)
      : command_(command),
        draft_(draft_order(command)),
        key_(orders::PrivateKey::read(command.key_file)),
        roster_(command) {
    for (Site* site : roster_.sites()) rows_[site->topic].site = site;
    roster_.on_status = [this](const Site& site) { on_status(site); };
  }

  int run() {
    try {
      roll_out();
    } catch (const std::runtime_error&) {
      // Some sites may have their order by now.
      if (sent_ > 0) report();
      throw;
    }
    return report();
  }

 private:
  bool is_policy() const { return draft_.kind == orders::Kind::policy; }

  void roll_out() {
    roster_.ask(roster_.sites());
    if (is_policy()) roster_.read_retained_orders();
    if (command_.first > 0 && !try_first()) return;
    std::vector<Site*> rest = roster_.sites();
    std::erase_if(rest,
                  [this](const Site* site) { return rows_.at(site->topic).reaction != Reaction::skipped; });
    // The age of an order counts from the status that it quotes.
    if (command_.first > 0 && draft_.life) roster_.ask(rest);
    give(rest);
  }

  // Returns whether the others may follow.
  bool try_first() {
    std::vector<Site*> first;
    for (Site* site : roster_.sites()) {
      if (site->state == Site::State::heard && first.size() < command_.first) first.push_back(site);
    }
    give(first);
    const auto all_succeeded = [&] {
      return std::ranges::all_of(first,
                                 [this](const Site* site) { return rows_.at(site->topic).succeeded(); });
    };
    if (!first.empty() && all_succeeded() && command_.pause > net::Millis{0}) watch(first);
    if (!first.empty() && all_succeeded()) return true;
    for (auto& [topic, row] : rows_) {
      if (row.reaction == Reaction::skipped)
        row.detail = first.empty() ? "no site answers, so none could be tried first"
                                   : "a site that was tried first failed";
      if (row.reaction != Reaction::silent && row.reaction != Reaction::offline) continue;
      row.detail = "the order is withdrawn, unless the site already has it";
      roster_.broker().publish(core::ControlTopics(topic).policy, "", true,
                               [&detail = row.detail](const std::string& why) {
                                 detail = "the order could not be withdrawn: " + why;
                               });
    }
    roster_.broker().await_acknowledgements();
    return false;
  }

  void watch(const std::vector<Site*>& sites) {
    complain("watching " + count_text(std::ssize(sites), "site") + " for " +
             span_text(command_.pause.count()));
    const std::string version = admin::version_id(draft_.subject);
    const auto has_failed = [&](const Site* site) {
      return site->status["policy_version"].text() != version;
    };
    if (!roster_.broker().wait(command_.pause, [&] { return std::ranges::any_of(sites, has_failed); }))
      roster_.ask(sites);
    for (const Site* site : sites) {
      OrderRow& row = rows_.at(site->topic);
      if (site->state != Site::State::heard) {
        settle(row, site->state == Site::State::offline ? Reaction::offline : Reaction::silent,
               "it took the policy, and then fell silent");
      } else if (has_failed(site)) {
        settle(row, Reaction::refused, "it took the policy, and then went over to another");
      }
    }
  }

  void give(const std::vector<Site*>& sites) {
    if (sites.empty()) return;
    complain("sending the order to " + count_text(std::ssize(sites), "site"));
    for (const Site* site : sites) send(rows_.at(site->topic));
    roster_.broker().await_acknowledgements();
    const auto is_awaited = [this](const Site* site) {
      return rows_.at(site->topic).reaction == Reaction::awaited;
    };
    const auto may_answer = [&](const Site* site) {
      return is_awaited(site) && site->state != Site::State::offline && site->state != Site::State::unknown;
    };
    roster_.broker().wait(command_.timeout, [&] { return std::ranges::none_of(sites, may_answer); });
    const std::string later =
        draft_.life ? "it gets the order if it returns within " + span_text(draft_.life->count())
                    : "it gets the policy when it returns";
    for (const Site* site : sites) {
      if (!is_awaited(site)) continue;
      settle(
          rows_.at(site->topic), site->state == Site::State::offline ? Reaction::offline : Reaction::silent,
          site->state == Site::State::unknown ? "the broker has no status of it; is that its topic?" : later);
    }
  }

  void send(OrderRow& row) {
    const Site& site = *row.site;
    const Json known = site.status["orders"];
    orders::Order order = draft_;
    order.to = site.topic;
    order.issued = net::wall_now();
    if (site.state == Site::State::heard) order.mark = known["mark"].text();
    order.follows = site.earlier_orders;
    if (std::string last = known[is_policy() ? "last_policy" : "last_cancel"]["id"].text(); !last.empty())
      order.follows.insert(order.follows.begin(), std::move(last));

    const std::string sealed = orders::seal(order, key_);
    const core::ControlTopics topics(site.topic);
    const std::string& topic = is_policy() ? topics.policy : topics.cancel;
    const auto size = static_cast<std::int64_t>(sealed.size() + topic.size() + publish_overhead);
    const Json limit = known["max_bytes"];
    if (size >
        (limit.is_null() ? static_cast<std::int64_t>(config::Limits{}.max_packet_size) : limit.number())) {
      return settle(row, Reaction::not_sent,
                    "the order has " + size_text(size) + ", more than limits.max_packet_size" +
                        (limit.is_null() ? " by default; push it while the site is online" : " there"));
    }
    row.id = orders::Envelope(sealed).id();
    row.reaction = Reaction::awaited;
    ++sent_;
    roster_.broker().publish(topic, sealed, is_policy(),
                             [this, &row](const std::string& why) { settle(row, Reaction::not_sent, why); });
  }

  void on_status(const Site& site) {
    OrderRow& row = rows_.at(site.topic);
    const std::optional<Json> answer =
        row.reaction == Reaction::awaited ? answer_in(site.status, row.id) : std::nullopt;
    if (!answer) return;
    const std::string result = (*answer)["result"].text();
    const Reaction reaction = result == "done"        ? Reaction::done
                              : result == "not_found" ? Reaction::not_found
                                                      : Reaction::refused;
    if (reaction == Reaction::refused) row.reason = result;
    settle(row, reaction, (*answer)["detail"].text());
  }

  void settle(OrderRow& row, Reaction reaction, std::string detail) {
    if (row.reaction == Reaction::awaited || row.reaction == Reaction::skipped) ++settled_;
    row.reaction = reaction;
    row.detail = std::move(detail);
    complain("[" + std::to_string(settled_) + "/" + std::to_string(rows_.size()) + "] " +
             printable(row.site->topic) + ": " + name_of(reaction));
  }

  int report() const {
    Table table;
    table.add({"SITE", "RESULT", "POLICY", "DETAIL"});
    util::Json sites = util::Json::array();
    std::map<Reaction, std::size_t> counts;
    for (const auto& [topic, row] : rows_) {
      const std::string version = row.site->status["policy_version"].text();
      table.add({topic, name_of(row.reaction), version, row.detail});
      sites.push_back({{"site", topic},
                       {"result", name_of(row.reaction)},
                       {"reason", util::unless_empty(row.reason)},
                       {"detail", row.detail},
                       {"policy_version", util::unless_empty(version)},
                       {"order", util::unless_empty(row.id)}});
      ++counts[row.reaction];
    }
    std::string summary;
    for (const auto& [reaction, count] : counts)
      summary += (summary.empty() ? "" : ", ") + std::to_string(count) + " " + name_of(reaction);
    print(command_.json ? util::json_text({{"sites", sites}}) + '\n' : table.take() + summary + ".\n");
    const bool succeeded =
        counts.contains(Reaction::done) &&
        std::ranges::all_of(rows_, [](const auto& named) { return named.second.succeeded(); });
    return succeeded ? 0 : exit_site_failed;
  }

  const FleetCommand& command_;
  orders::Order draft_;
  orders::PrivateKey key_;
  std::map<std::string, OrderRow> rows_;
  std::size_t sent_ = 0;
  std::size_t settled_ = 0;
  Roster roster_;
};

}  // namespace

int give_orders(const FleetCommand& command) {
  return Rollout(command).run();
}

}  // namespace freshgate::cli
