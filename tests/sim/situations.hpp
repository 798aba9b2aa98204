// Counts how often runs reach the situations that the invariants are about. One never reached is a failure.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

#include "tests/sim/excuses.hpp"

namespace freshgate::sim {

class Situations {
 public:
  Situations();

  // Throws for a name that is not on the list.
  void reach(std::string_view name);
  // Counts the excuse if it applies, and returns whether it does. So ask only once a check has failed.
  bool excuse(Excuse excuse, bool applies);
  const auto& excuses() const { return excuses_; }
  void add(const Situations& others);
  std::map<std::string_view, std::uint64_t> counts() const { return {counts_.begin(), counts_.end()}; }

 private:
  std::unordered_map<std::string_view, std::uint64_t> counts_;
  std::array<std::uint64_t, excuse_texts.size()> excuses_{};
};

}  // namespace freshgate::sim
