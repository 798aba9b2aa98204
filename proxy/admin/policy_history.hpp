// The latest versions of the policy, as files in the state folder. It waits for the disk: not for the loop.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/time.hpp"

namespace freshgate::admin {

class PolicyHistory {
 public:
  struct Version {
    std::uint64_t number = 0;  // gives the order, which a wrong clock would not
    std::string id;
    core::UnixTime time;
    std::uint64_t bytes = 0;
    std::filesystem::path file;
  };

  explicit PolicyHistory(const std::filesystem::path& state_dir) : folder_(state_dir / "policy-versions") {}

  // Newest first.
  std::vector<Version> list() const;
  // Makes this text the newest, and forgets the oldest. A failure is only logged: a full disk is just when
  // the policy may have to change.
  void keep(std::string_view text) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace freshgate::admin
