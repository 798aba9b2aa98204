// How many messages each rule has dropped for each reason, since the start.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "policy/drop_reason.hpp"
#include "policy/verdict.hpp"

namespace freshgate::core {
struct Drop;
}

namespace freshgate::admin {

class DropCounts {
 public:
  // Rules come and go with reloads. Those beyond this many share one name, so that labels stay bounded.
  static constexpr std::size_t max_rules = 200;
  static constexpr std::string_view other_rules = "(other)";

  using ByReason = std::array<std::uint64_t, policy::drop_reason_count>;
  struct Row {
    ByReason dropped{};
    ByReason observed{};  // delivered all the same
  };
  using Rows = std::map<std::string, Row, std::less<>>;

  void add(const core::Drop& drop);

  // By rule; the name is empty where none applied.
  const Rows& rows() const { return rows_; }
  std::uint64_t dropped() const { return dropped_; }
  std::uint64_t observed() const { return observed_; }

  // The last message that was dropped for want of evidence of its age.
  struct UnknownAge {
    policy::UnixTime time;
    std::string rule;
  };
  const std::optional<UnknownAge>& last_unknown_age() const { return last_unknown_age_; }

 private:
  Rows rows_;
  std::uint64_t dropped_ = 0;
  std::uint64_t observed_ = 0;
  std::optional<UnknownAge> last_unknown_age_;
};

}  // namespace freshgate::admin
