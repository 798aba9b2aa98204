// One clock for a gateway's whole life. Each boot continues it from the last moment written to disk, so it
// never counts more time than has passed. What it missed is known only from a trusted wall clock.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/records.hpp"

namespace freshgate::core {

class Timeline {
 public:
  Timeline(const Meta& meta, const std::string& boot_id, const Clocks& clocks, bool trusted);

  Instant at(Duration since_boot) const { return boots_.back().start + since_boot; }
  Duration since_boot(Instant moment) const { return moment - boots_.back().start; }
  bool in_this_boot(Instant moment) const { return has_begun(boots_.back(), moment); }

  // Takes a trusted reading. True if that changed what is known.
  bool calibrate(const Clocks& clocks);

  // The time that passed uncounted since `moment`: none within a boot, unknown without trusted clocks.
  std::optional<Duration> missed_since(Instant moment) const;
  // Where `moment` really lies, as far as that is known.
  Instant corrected(Instant moment) const { return moment - missed_since(moment).value_or(Duration{0}); }

  const std::vector<Boot>& boots() const { return boots_; }

 private:
  static bool has_begun(const Boot& boot, Instant moment) {
    return moment >= boot.start && moment >= boot.entered;
  }

  std::vector<Boot> boots_;
};

}  // namespace freshgate::core
