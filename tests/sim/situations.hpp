// Counts how often runs reach the situations that the invariants are about. One never reached is a failure.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

namespace freshgate::sim {

class Situations {
 public:
  Situations();

  // Throws for a name that is not on the list.
  void reach(std::string_view name);
  void add(const Situations& others);
  std::map<std::string_view, std::uint64_t> counts() const { return {counts_.begin(), counts_.end()}; }

 private:
  std::unordered_map<std::string_view, std::uint64_t> counts_;
};

}  // namespace freshgate::sim
