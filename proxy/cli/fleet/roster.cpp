// Finds the sites by their retained statuses, and follows those.
#include "proxy/cli/fleet/roster.hpp"

#include <algorithm>
#include <stdexcept>

#include "codec/topic.hpp"
#include "core/runtime/control.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/cli/remote/text.hpp"
#include "util/document/reader.hpp"

namespace freshgate::cli {
namespace {

constexpr std::size_t max_sites = 100'000;
constexpr std::size_t max_status_bytes = 16U << 10U;
// A gateway that is asked very often answers once in ten seconds.
constexpr net::Millis time_to_report = std::chrono::seconds(12);

std::vector<std::string> topics_of(const std::vector<std::string>& sites,
                                   std::string core::ControlTopics::* topic) {
  std::vector<std::string> topics;
  topics.reserve(sites.size());
  for (const std::string& site : sites) topics.push_back(core::ControlTopics(site).*topic);
  return topics;
}

// Nothing for whatever else may be published under such a name.
std::optional<Json> read_status(std::string_view payload) {
  if (payload.size() > max_status_bytes) return std::nullopt;
  try {
    const Json status(payload);
    const bool is_ours =
        status["online"].flag() ? !status["policy_version"].is_null() : !status["online"].is_null();
    return is_ours ? std::optional(status) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

// No signature is checked: to name an id says only that the new order is the later one, and it is.
std::vector<std::string> lineage_of(std::string_view sealed) {
  const orders::Envelope envelope(sealed);
  try {
    std::vector<std::string> ids = envelope.read().follows;
    ids.insert(ids.begin(), envelope.id());
    std::erase_if(ids, [size = ids.front().size()](const std::string& id) { return id.size() != size; });
    ids.resize(std::min(ids.size(), orders::max_follows));
    return ids;
  } catch (const document::Error&) {
    return {};
  }
}

}  // namespace

Roster::Roster(const FleetCommand& command)
    : command_(command), broker_(command.broker, command.timeout, [this](const codec::Publish& publish) {
        on_message(publish);
      }) {
  const std::vector<std::string> refused =
      broker_.subscribe(topics_of(command.to, &core::ControlTopics::status));
  if (!refused.empty())
    throw std::runtime_error("the broker refuses a subscription to " + document::quote(refused.front()));
  broker_.await_retained();
  for (const std::string& filter : command.to) {
    if (filter.find('+') == std::string::npos) {
      by_topic_.try_emplace(filter, Site{filter});
    } else if (std::ranges::none_of(
                   by_topic_, [&](const auto& site) { return codec::topic_matches(filter, site.first); })) {
      throw std::runtime_error("no site has a status on " +
                               document::quote(core::ControlTopics(filter).status) +
                               "; if the broker replays nothing for a wildcard, name each site with --to");
    }
  }
  for (auto& [topic, site] : by_topic_) sites_.push_back(&site);
}

void Roster::ask(const std::vector<Site*>& sites) {
  std::vector<const Site*> awaited;
  for (Site* site : sites) {
    if (site->state == Site::State::heard) site->state = Site::State::retained;
    if (site->state != Site::State::offline) awaited.push_back(site);
  }
  if (awaited.empty()) return;
  complain("asking " + count_text(std::ssize(awaited), "site") + " to report");
  for (const Site* site : std::vector(awaited)) {
    const std::string topic = core::ControlTopics(site->topic).ask;
    broker_.publish(topic, "{}", false, [&awaited, site, topic](const std::string& why) {
      complain("warning: cannot publish to " + printable(topic) + ": " + why);
      std::erase(awaited, site);
    });
  }
  broker_.await_acknowledgements();
  broker_.wait(std::min(command_.timeout, time_to_report), [&] {
    return std::ranges::all_of(awaited, [](const Site* site) {
      return site->state == Site::State::heard || site->state == Site::State::offline;
    });
  });
}

// A site that is online names its last order in its status.
void Roster::read_retained_orders() {
  std::vector<std::string> absent;
  for (const Site* site : sites_) {
    if (site->state != Site::State::heard) absent.push_back(site->topic);
  }
  if (absent.empty()) return;
  broker_.subscribe(topics_of(absent, &core::ControlTopics::policy));
  broker_.await_retained();
}

void Roster::on_message(const codec::Publish& publish) {
  static const core::ControlTopics endings("");
  const bool is_status = publish.topic.ends_with(endings.status);
  if (!is_status && !publish.topic.ends_with(endings.policy)) return;
  const std::string topic(
      publish.topic.substr(0, publish.topic.size() - (is_status ? endings.status : endings.policy).size()));
  auto known = by_topic_.find(topic);
  if (!is_status) {
    if (known != by_topic_.end() && publish.retain)
      known->second.earlier_orders = lineage_of(publish.payload);
    return;
  }
  std::optional<Json> status = read_status(publish.payload);
  if (!status || (known == by_topic_.end() && !sites_.empty())) return;
  if (by_topic_.size() == max_sites)
    throw std::runtime_error("there are more than " + std::to_string(max_sites) + " sites");
  Site& site = by_topic_.try_emplace(topic, Site{topic}).first->second;
  site.state = !(*status)["online"].flag() ? Site::State::offline
               : publish.retain            ? Site::State::retained
                                           : Site::State::heard;
  site.status = std::move(*status);
  if (on_status) on_status(site);
}

}  // namespace freshgate::cli
