// Counts the messages that pass, by topic, in bounded memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/model/message.hpp"
#include "proxy/traffic/fold.hpp"

namespace freshgate::policy {
class Policy;
}

namespace freshgate::traffic {

// A message on a known topic costs one look-up, and once a second a copy. When the table is full it is
// folded, and the new filters take in later topics. If that frees too little, the least telling are
// forgotten.
class Census {
 public:
  static constexpr std::size_t max_tallies = 1024;
  static constexpr std::size_t max_topic_bytes = 256;
  static constexpr std::size_t max_samples = 4;  // for each tally
  static constexpr std::size_t max_payload_bytes = 1024;
  static constexpr std::size_t sample_budget = std::size_t{1} << 20;  // beyond it, no tally gets another

  void add(std::string_view device, const core::Message& message, const policy::Verdict& verdict);

  // Each is labelled with the rule that applied on arrival.
  std::vector<Tally> tallies() const;
  // Messages that no tally counts any more.
  std::uint64_t forgotten() const { return forgotten_; }

 private:
  Tally& tally_for(Direction direction, std::string_view rule, std::string_view topic);
  Tally* find_key();
  void keep(Sample sample, std::vector<Sample>& samples);
  void make_room();
  void learn_wildcards(const std::vector<Tally>& kept);

  std::unordered_map<std::string, Tally> tallies_;
  // Where the busiest filters with so many levels have their +.
  std::array<std::vector<std::uint32_t>, max_levels + 1> wildcards_;
  std::string key_;
  std::size_t sample_bytes_ = 0;
  std::uint64_t forgotten_ = 0;
};

// Folded, and labelled with the rule that this policy gives to the latest sample of each topic.
std::vector<Tally> by_rule(std::vector<Tally> tallies, const policy::Policy& policy);

}  // namespace freshgate::traffic
