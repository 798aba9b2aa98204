// A time zone, copied out of the system's database so that judging a message needs no file and no lock.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/verdict.hpp"

namespace freshgate::policy {

class Zone {
 public:
  struct Period {
    std::chrono::sys_seconds begin;
    std::chrono::seconds offset{0};
    std::string abbreviation;
  };

  // Accepts a name from the tz database, "UTC" or an offset such as "+05:30". Null for anything else.
  // Each call reads the database anew.
  static std::shared_ptr<const Zone> named(std::string_view name);

  Zone(std::string name, std::vector<Period> periods)
      : name_(std::move(name)), periods_(std::move(periods)) {}

  struct Reading {
    std::optional<UnixTime> time;   // none if the zone's clocks never showed this
    std::optional<UnixTime> again;  // if they showed it a second time
  };
  // `local` counts from 1970-01-01 00:00 on the zone's clocks. An abbreviation must be the zone's own.
  Reading to_utc(Duration local, std::string_view abbreviation) const;

  const std::string& name() const { return name_; }

 private:
  std::string name_;
  std::vector<Period> periods_;  // the first also reaches back for ever, and the last forward
};

}  // namespace freshgate::policy
