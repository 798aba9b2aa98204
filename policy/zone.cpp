// Looks time zones up, and converts local times.
#include "policy/zone.hpp"

#include <algorithm>
#include <exception>

#include <date/tz.h>
#include <date/tz_private.h>  // without which no time_zone can be destroyed

#include "policy/time_cursor.hpp"
#include "policy/time_reader.hpp"
#include "util/document/document.hpp"

namespace freshgate::policy {
namespace {

// Enough for any time that can be fresh, in a few kilobytes.
constexpr date::year first_year{2020};
constexpr date::year last_year{2100};
constexpr date::sys_days first_day{first_year / 1 / 1};

std::string take_abbreviation(TimeCursor& cursor) {
  const bool bracketed = cursor.peek() == '<';
  return std::string(bracketed ? cursor.take_bytes(cursor.rest().find('>') + 1) : cursor.take_word());
}

std::chrono::minutes take_hours(TimeCursor& cursor) {
  const int sign = cursor.take('-') ? -1 : 1;
  int hours = 0;
  int minutes = 0;
  if (cursor.take_number(hours, 1, 3) && cursor.take(':')) cursor.take_number(minutes, 2, 2);
  return std::chrono::minutes(sign * (hours * 60 + minutes));
}

// ",M3.5.0/2" is 02:00 on the last (5) Sunday (0) of March.
struct YearlyChange {
  bool take(TimeCursor& cursor) {
    const bool found = cursor.take(',') && cursor.take('M') && cursor.take_number(month, 1, 2) &&
                       cursor.take('.') && cursor.take_number(week, 1, 1) && cursor.take('.') &&
                       cursor.take_number(weekday, 1, 1);
    if (cursor.take('/')) time = take_hours(cursor);
    return found;
  }

  date::sys_seconds local_time_in(date::year year) const {
    const date::weekday day(weekday);
    return (week == 5 ? date::sys_days(year / month / day[date::last])
                      : date::sys_days(year / month / day[week])) +
           time;
  }

  int month = 0;
  int week = 0;
  int weekday = 0;
  std::chrono::minutes time{120};
};

// A zone's file lists changes up to 2037, or in the slim format only past ones. Its last line, such as
// "CET-1CEST,M3.5.0,M10.5.0/3", gives the rest (RFC 8536, 3.3). The library ignores that line, and its reader
// for such text does not compile as C++20.
void append_yearly_periods(std::vector<Zone::Period>& periods, std::string_view file) {
  if (!file.ends_with('\n')) return;
  file.remove_suffix(1);
  TimeCursor cursor(file.substr(file.rfind('\n') + 1));
  Zone::Period standard{.abbreviation = take_abbreviation(cursor)};
  standard.offset = -take_hours(cursor);
  Zone::Period summer{.abbreviation = take_abbreviation(cursor)};
  summer.offset = cursor.peek() == ',' ? standard.offset + std::chrono::hours(1) : -take_hours(cursor);
  YearlyChange to_summer;
  YearlyChange to_standard;
  if (!to_summer.take(cursor) || !to_standard.take(cursor)) return;

  for (date::year year = first_year; year < last_year; ++year) {
    summer.begin = to_summer.local_time_in(year) - standard.offset;
    standard.begin = to_standard.local_time_in(year) - summer.offset;
    const bool northern = summer.begin < standard.begin;
    for (const Zone::Period* period : {northern ? &summer : &standard, northern ? &standard : &summer}) {
      if (period->begin > periods.back().begin) periods.push_back(*period);
    }
  }
}

// Without a dot it cannot lead out of the database. The zones under "right" count leap seconds.
bool may_name_zone(std::string_view name) {
  constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+-/";
  return name.find_first_not_of(letters) == std::string_view::npos && !name.starts_with('/') &&
         !name.starts_with("right/");
}

std::vector<Zone::Period> periods_in_database(const std::string& name) {
  std::vector<Zone::Period> periods;
  if (!may_name_zone(name)) return {};
  try {
    const std::string file = document::read_file("/usr/share/zoneinfo/" + name);
    if (!file.starts_with("TZif")) return {};  // the library would abort
    // locate_zone() keeps the names and the zones that it first read, so a reload would miss a new tzdata.
    const date::time_zone zone(name, date::detail::undocumented{});
    for (date::sys_seconds at = first_day; at < date::sys_days(last_year / 1 / 1);) {
      const date::sys_info info = zone.get_info(at);
      periods.push_back({at, info.offset, info.abbrev});
      if (info.end <= at) break;
      at = info.end;
    }
    append_yearly_periods(periods, file);
  } catch (const std::exception&) {
    return {};
  }
  return periods;
}

}  // namespace

std::shared_ptr<const Zone> Zone::named(std::string_view name) {
  const auto offset = read_offset(name);
  auto periods =
      offset ? std::vector<Period>{{first_day, *offset, {}}} : periods_in_database(std::string(name));
  if (periods.empty()) return nullptr;
  return std::make_shared<const Zone>(std::string(name), std::move(periods));
}

Zone::Reading Zone::to_utc(Duration local, std::string_view abbreviation) const {
  constexpr std::chrono::hours beyond_any_offset{26};
  auto period = std::partition_point(periods_.begin() + 1, periods_.end(),
                                     [&](const Period& candidate) {
                                       return candidate.begin <= UnixTime(local - beyond_any_offset);
                                     }) -
                1;
  Reading reading;
  for (; period != periods_.end(); ++period) {
    const UnixTime time(local - period->offset);
    if (period != periods_.begin() && time < period->begin) break;
    const bool over = period + 1 != periods_.end() && time >= (period + 1)->begin;
    if (over || (!abbreviation.empty() && abbreviation != period->abbreviation)) continue;
    (reading.time ? reading.again : reading.time) = time;
  }
  return reading;
}

}  // namespace freshgate::policy
