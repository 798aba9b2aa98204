// Finds a message's tally, samples it, and keeps the table small.
#include "proxy/traffic/census.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "policy/filter.hpp"
#include "policy/policy.hpp"
#include "proxy/traffic/words.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::traffic {
namespace {

constexpr std::size_t max_device_bytes = 128;
constexpr std::size_t max_property_bytes = 512;
constexpr std::size_t max_wildcard_patterns = 4;
constexpr Duration between_samples = std::chrono::seconds(1);

using Levels = std::array<std::string_view, max_levels>;

// A # stands for whatever is too long or too deep.
std::span<const std::string_view> leading_levels(std::string_view topic, Levels& levels) {
  const std::string_view head = topic.substr(0, Census::max_topic_bytes);
  std::size_t count = 0;
  for (std::size_t start = 0;;) {
    const std::size_t end = head.find('/', start);
    const bool is_last = end == std::string_view::npos;
    const bool overflows = is_last ? head.size() < topic.size() : count + 1 == max_levels;
    levels.at(count++) = overflows ? "#" : head.substr(start, end - start);
    if (is_last || overflows) return {levels.data(), count};
    start = end + 1;
  }
}

bool are_foldable(std::span<const std::string_view> levels, std::uint32_t wildcards) {
  for (std::size_t position = 0; position < levels.size(); ++position) {
    if ((wildcards >> position & 1U) != 0 && !is_foldable(levels[position], position)) return false;
  }
  return true;
}

Sample sample_of(std::string_view device, const core::Message& message, bool retain) {
  Sample sample{.device = std::string(document::utf8_prefix(device, max_device_bytes)),
                .topic = std::string(document::utf8_prefix(message.topic, Census::max_topic_bytes)),
                .payload = message.payload.substr(0, Census::max_payload_bytes),
                .properties = message.properties.substr(0, max_property_bytes),
                .payload_size = message.payload.size(),
                .retain = retain,
                .clock_trusted = message.clock_trusted,
                .at = message.arrived,
                .wall = message.arrived_wall};
  sample.whole = sample.bytes() ==
                 device.size() + message.topic.size() + message.payload.size() + message.properties.size();
  return sample;
}

// A flood of topics that each occur once must not push out a command that is sent once a day.
std::vector<Tally> most_telling_first(std::vector<Tally> tallies) {
  std::multimap<std::tuple<int, Instant>, Tally*, std::greater<>> ranks;
  for (Tally& tally : tallies) {
    const int signs = (role_of_topic(tally.filter).role == Role::command ? 1 : 0) +
                      (tally.count > 1 ? 1 : 0) + (tally.label.empty() ? 0 : 1);
    ranks.emplace(std::tuple(signs, tally.last), &tally);
  }
  std::vector<Tally> ranked;
  ranked.reserve(tallies.size());
  for (const auto& rank : ranks) ranked.push_back(std::move(*rank.second));
  return ranked;
}

}  // namespace

void Census::add(std::string_view device, const core::Message& message, const policy::Verdict& verdict) {
  const std::string_view rule = verdict.rule != nullptr ? verdict.rule->name : std::string_view();
  Tally& tally = tally_for(message.key.direction, rule, message.topic);
  const bool retain = message.retain || verdict.clear_retain;
  ++tally.count;
  if (retain) ++tally.retained;
  tally.rate.add(message.arrived);
  tally.last = std::max(tally.last, message.arrived);
  if (const auto expiry =
          codec::Properties(message.properties).number(codec::PropertyId::message_expiry_interval))
    tally.expiries.add({1, *expiry, *expiry});

  if (tally.count <= max_samples || message.arrived >= tally.samples.back().at + between_samples)
    keep(sample_of(device, message, retain), tally.samples);
}

std::vector<Tally> Census::tallies() const {
  std::vector<Tally> all;
  all.reserve(tallies_.size());
  for (const auto& entry : tallies_) all.push_back(entry.second);
  return all;
}

Tally& Census::tally_for(Direction direction, std::string_view rule, std::string_view topic) {
  start_key(key_, direction, rule);
  const std::size_t start = key_.size();
  if (topic.size() <= max_topic_bytes) {
    key_ += topic;
    if (Tally* tally = find_key()) return *tally;
  }
  if (tallies_.size() == max_tallies) {
    make_room();
    start_key(key_, direction, rule);
  }
  Levels storage;
  const auto levels = leading_levels(topic, storage);
  const auto put_filter = [&](std::uint32_t wildcards) {
    key_.resize(start);
    append_filter(key_, levels, wildcards);
  };
  for (const std::uint32_t wildcards : wildcards_.at(levels.size())) {
    put_filter(wildcards);
    if (Tally* tally = find_key(); tally != nullptr && are_foldable(levels, wildcards)) return *tally;
  }
  put_filter(0);
  if (Tally* tally = find_key()) return *tally;
  return tallies_[key_] = {.direction = direction, .label = std::string(rule), .filter = key_.substr(start)};
}

Tally* Census::find_key() {
  const auto found = tallies_.find(key_);
  return found == tallies_.end() ? nullptr : &found->second;
}

void Census::keep(Sample sample, std::vector<Sample>& samples) {
  if (samples.size() == max_samples || (!samples.empty() && sample_bytes_ >= sample_budget)) {
    sample_bytes_ -= samples.front().bytes();
    samples.erase(samples.begin());
  }
  sample_bytes_ += sample.bytes();
  samples.push_back(std::move(sample));
}

void Census::make_room() {
  std::vector<Tally> kept;
  kept.reserve(tallies_.size());
  for (auto& entry : tallies_) kept.push_back(std::move(entry.second));
  tallies_.clear();
  kept = most_telling_first(folded(std::move(kept)));
  for (; kept.size() > max_tallies / 2; kept.pop_back()) forgotten_ += kept.back().count;
  learn_wildcards(kept);
  sample_bytes_ = 0;
  for (Tally& tally : kept) {
    tally.keep_latest_samples(sample_bytes_ < sample_budget ? max_samples : 1);
    for (const Sample& sample : tally.samples) sample_bytes_ += sample.bytes();
    start_key(key_, tally.direction, tally.label);
    tallies_.emplace(key_ + tally.filter, std::move(tally));
  }
}

void Census::learn_wildcards(const std::vector<Tally>& kept) {
  std::array<std::map<std::uint32_t, std::uint64_t>, max_levels + 1> uses;
  for (const Tally& tally : kept) {
    const std::vector<std::string_view> levels = policy::split_levels(tally.filter);
    std::uint32_t wildcards = 0;
    for (std::size_t position = 0; position < levels.size(); ++position)
      wildcards |= levels[position] == "+" ? 1U << position : 0;
    if (wildcards != 0) uses.at(levels.size())[wildcards] += tally.count;
  }
  for (std::size_t depth = 0; depth < uses.size(); ++depth) {
    std::vector<std::uint32_t>& patterns = wildcards_.at(depth);
    patterns.clear();
    for (const auto& use : uses.at(depth)) patterns.push_back(use.first);
    std::ranges::sort(patterns, std::greater(),
                      [&](std::uint32_t pattern) { return uses.at(depth)[pattern]; });
    patterns.resize(std::min(patterns.size(), max_wildcard_patterns));
  }
}

std::vector<Tally> by_rule(std::vector<Tally> tallies, const policy::Policy& policy) {
  for (Tally& tally : tallies) {
    const Sample& sample = tally.latest();
    // A condition cannot be tried on part of a payload.
    if (!sample.whole && policy.rule_named(tally.label) != nullptr) continue;
    const policy::Rule* rule = policy.match(sample.view(), tally.direction);
    tally.label = rule != nullptr ? rule->name : "";
  }
  return folded(std::move(tallies));
}

}  // namespace freshgate::traffic
