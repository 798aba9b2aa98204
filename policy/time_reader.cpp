// The grammar of epoch numbers and calendar times.
#include "policy/time_reader.hpp"

#include <algorithm>
#include <array>

#include "policy/names.hpp"
#include "policy/time_cursor.hpp"
#include "policy/zone.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

namespace chrono = std::chrono;

constexpr std::size_t longest_time = 160;
constexpr std::string_view not_a_time = "it is neither an epoch number nor a date with a time of day";

constexpr auto month_names = words("january", "february", "march", "april", "may", "june", "july", "august",
                                   "september", "october", "november", "december");
constexpr auto weekday_names =
    words("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday");
constexpr auto plc_prefixes = words("dt#", "ldt#", "dtl#", "date_and_time#", "ldate_and_time#");

TimeReading refuse(std::string_view why) {
  return {.remark = why};
}

// Each unit takes the numbers that mean the years 1973 to 5138 in it.
TimeUnit unit_for(int whole_digits) {
  if (whole_digits <= 11) return TimeUnit::s;
  if (whole_digits <= 14) return TimeUnit::ms;
  return whole_digits <= 17 ? TimeUnit::us : TimeUnit::ns;
}

// Works on the digits, since a double cannot hold nanoseconds.
std::optional<TimeReading> read_epoch(std::string_view text, TimeUnit unit) {
  TimeCursor cursor(text);
  const bool negative = cursor.take('-');
  std::string_view whole = cursor.take_digits();
  if (whole.empty()) return std::nullopt;
  const std::string_view fraction = cursor.take_one_of(".,") ? cursor.take_digits() : std::string_view();
  int exponent = 0;
  if (cursor.take_one_of("eE")) {
    const bool down = cursor.peek() == '-';
    cursor.take_one_of("+-");
    if (!cursor.take_number(exponent, 1, 3)) return std::nullopt;
    if (down) exponent = -exponent;
  }
  if (!cursor.done()) return std::nullopt;

  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  const int point = static_cast<int>(whole.size()) + exponent;
  const bool guessed = unit == TimeUnit::automatic;
  if (guessed) {
    const std::size_t zeros = whole.empty() ? std::min(fraction.find_first_not_of('0'), fraction.size()) : 0;
    unit = unit_for(point - static_cast<int>(zeros));
  }
  const int digits = point + 3 * (static_cast<int>(TimeUnit::ms) - static_cast<int>(unit));
  std::int64_t ms = 0;
  for (std::size_t i = 0; static_cast<int>(i) < digits && ms < farthest_time.count(); ++i) {
    const std::size_t in_fraction = i - whole.size();
    const char digit = i < whole.size()                ? whole[i]
                       : in_fraction < fraction.size() ? fraction[in_fraction]
                                                       : '0';
    ms = ms * 10 + (digit - '0');
  }
  ms = std::min(ms, farthest_time.count());
  return TimeReading{.time = UnixTime(Duration(negative ? -ms : ms)), .unit_guessed = guessed};
}

std::optional<chrono::seconds> take_numeric_offset(TimeCursor& cursor) {
  TimeCursor ahead = cursor;
  const bool west = ahead.peek() == '-';
  if (!ahead.take_one_of("+-")) return std::nullopt;
  int hours = 0;
  int minutes = 0;
  int seconds = 0;
  if (ahead.digits_ahead() == 4) {
    ahead.take_number(hours, 2, 2);
    ahead.take_number(minutes, 2, 2);
  } else if (!ahead.take_number(hours, 1, 2) || (ahead.take(':') && !ahead.take_number(minutes, 2, 2)) ||
             (ahead.take(':') && !ahead.take_number(seconds, 2, 2))) {
    return std::nullopt;
  }
  if (hours > 23 || minutes > 59 || seconds > 59) return std::nullopt;
  cursor = ahead;
  return chrono::seconds((hours * 3600 + minutes * 60 + seconds) * (west ? -1 : 1));
}

std::optional<chrono::seconds> take_offset(TimeCursor& cursor) {
  TimeCursor ahead = cursor;
  const std::string_view word = ahead.take_word();
  if (word.empty()) return take_numeric_offset(cursor);
  for (const std::string_view utc : words("z", "utc", "gmt", "ut")) {
    if (!TimeCursor::same_ignoring_case(word, utc)) continue;
    cursor = ahead;
    return utc == "z" ? chrono::seconds(0) : take_numeric_offset(cursor).value_or(chrono::seconds(0));
  }
  return std::nullopt;
}

// "/Date(1772619630123+0100)/": the number is already UTC, and the offset only says where the sender was.
TimeReading read_dotnet(TimeCursor cursor) {
  const std::string_view start = cursor.rest();
  cursor.take('-');
  cursor.take_digits();
  const auto reading = read_epoch(start.substr(0, start.size() - cursor.rest().size()), TimeUnit::ms);
  take_numeric_offset(cursor);
  return reading && (cursor.rest() == ")/" || cursor.rest() == ")\\/") ? *reading : refuse(not_a_time);
}

// Reads a date, a time of day and a zone, in the orders that publishers use.
class CalendarReader {
 public:
  CalendarReader(std::string_view text, const TimestampRule& rule) : cursor_(text), rule_(rule) {}

  TimeReading read() {
    if (!take_date() || !take_time_of_day()) return refuse(problem_);
    take_zone();
    if (year_comes_last_) {
      cursor_.skip_spaces();
      if (!cursor_.take_number(year_, 4, 4)) return refuse(not_a_time);
    }
    return cursor_.done() ? resolve() : refuse(not_a_time);
  }

 private:
  template <std::size_t Count>
  bool take_name(const std::array<std::string_view, Count>& names, int& position) {
    TimeCursor ahead = cursor_;
    const std::string_view word = ahead.take_word();
    for (std::size_t i = 0; i < Count && word.size() >= 3; ++i) {
      if (!TimeCursor::same_ignoring_case(word, names[i].substr(0, word.size()))) continue;
      position = static_cast<int>(i) + 1;
      cursor_ = ahead;
      return true;
    }
    return false;
  }

  void skip_comma() {
    cursor_.take(',');
    cursor_.skip_spaces();
  }

  bool take_date() {
    if (!TimeCursor::is_digit(cursor_.peek())) {
      for (const std::string_view prefix : plc_prefixes) cursor_.take_ignoring_case(prefix);
      if (take_name(weekday_names, weekday_)) skip_comma();
      if (take_name(month_names, month_)) return take_date_after_month();
    }
    const std::size_t digits = cursor_.digits_ahead();
    if (digits == 8) {
      return cursor_.take_number(year_, 4, 4) && cursor_.take_number(month_, 2, 2) &&
             cursor_.take_number(day_, 2, 2);
    }
    if (digits != 4) return take_date_from_small_number();
    cursor_.take_number(year_, 4, 4);
    const char separator = cursor_.peek();
    return cursor_.take_one_of("-/.") && cursor_.take_number(month_, 1, 2) && cursor_.take(separator) &&
           cursor_.take_number(day_, 1, 2);
  }

  // "Mar 04 2026", "March 4, 2026", or "Mar  4" with the year at the very end.
  bool take_date_after_month() {
    cursor_.skip_spaces();
    if (!cursor_.take_number(day_, 1, 2)) return false;
    skip_comma();
    year_comes_last_ = cursor_.digits_ahead() != 4;
    return year_comes_last_ || cursor_.take_number(year_, 4, 4);
  }

  // "04 Mar 2026", "04-Mar-26", "04/03/2026" or "3/4/2026".
  bool take_date_from_small_number() {
    if (!cursor_.take_number(day_, 1, 2)) return false;
    const char separator = cursor_.peek();
    if (!cursor_.take_one_of(" -/.")) return false;
    const bool named = take_name(month_names, month_);
    if ((!named && !cursor_.take_number(month_, 1, 2)) || !cursor_.take(separator)) return false;
    if (named && weekday_ != 0 && cursor_.digits_ahead() == 2) {
      cursor_.take_number(year_, 2, 2);
      year_ += year_ < 70 ? 2000 : 1900;
      return true;
    }
    if (!cursor_.take_number(year_, 4, 4)) return false;
    if (named) return true;
    if (rule_.date_order == DateOrder::mdy) std::swap(day_, month_);
    // Even "25/03" is refused: what works only after the 12th of each month would pass a trial, then fail.
    if (!rule_.date_order)
      problem_ = R"(day and month could be either way round; set "date_order" to "dmy" or "mdy")";
    return rule_.date_order.has_value();
  }

  bool take_time_of_day() {
    if (!year_comes_last_ && TimeCursor::is_digit(cursor_.peek())) return false;
    if (!cursor_.take_one_of("Tt-_:") && !cursor_.take_ignoring_case(" at ")) skip_comma();
    const std::size_t digits = cursor_.digits_ahead();
    if (!cursor_.take_number(hour_, 1, 2)) return false;
    const bool packed = digits == 4 || digits == 6;
    if (!(packed || cursor_.take(':')) || !cursor_.take_number(minute_, packed ? 2 : 1, 2)) return false;
    if (packed ? digits == 6 : cursor_.take(':')) {
      if (!cursor_.take_number(second_, 1, 2)) return false;
      if (cursor_.take_one_of(".,")) {
        const std::string_view fraction = cursor_.take_digits();
        if (fraction.empty()) return false;
        for (std::size_t i = 0; i < 3; ++i) ms_ = ms_ * 10 + (i < fraction.size() ? fraction[i] - '0' : 0);
      }
    }
    cursor_.skip_spaces();
    return take_half_of_day();
  }

  bool take_half_of_day() {
    TimeCursor ahead = cursor_;
    const std::string_view word = ahead.take_word();
    const bool afternoon = TimeCursor::same_ignoring_case(word, "pm");
    if (!afternoon && !TimeCursor::same_ignoring_case(word, "am")) return true;
    if (hour_ < 1 || hour_ > 12) return false;
    hour_ = hour_ % 12 + (afternoon ? 12 : 0);
    cursor_ = ahead;
    cursor_.skip_spaces();
    return true;
  }

  std::string_view take_enclosed(char opening, char closing) {
    const std::size_t end = cursor_.peek() == opening ? cursor_.rest().find(closing) : std::string_view::npos;
    return end == std::string_view::npos ? std::string_view()
                                         : cursor_.take_bytes(end + 1).substr(1, end - 1);
  }

  // An offset decides. Java, Go and JavaScript add the zone's name to it, and Go a monotonic reading.
  void take_zone() {
    offset_ = take_offset(cursor_);
    if (cursor_.done()) return;
    const bool spaced = cursor_.peek() == ' ';
    cursor_.skip_spaces();
    if (!offset_ || (spaced && !cursor_.rest().starts_with("m="))) abbreviation_ = cursor_.take_word();
    zone_name_ = take_enclosed('[', ']');
    if (!offset_) return;
    if (spaced && abbreviation_.empty()) {
      // Go repeats the offset where a zone has no abbreviation.
      TimeCursor ahead = cursor_;
      if (take_numeric_offset(ahead) == offset_) cursor_ = ahead;
    }
    take_enclosed('[', ']');
    take_enclosed('(', ')');
    cursor_.skip_spaces();
    if (cursor_.take_ignoring_case("m=") && cursor_.take_one_of("+-")) {
      cursor_.take_digits();
      cursor_.take('.');
      cursor_.take_digits();
    }
  }

  TimeReading resolve() const {
    const auto date = chrono::year(year_) / month_ / day_;
    if (!date.ok()) return refuse("there is no such day");
    const chrono::sys_days day(date);
    if (weekday_ != 0 && chrono::weekday(day) != chrono::weekday(weekday_ - 1)) {
      return refuse("the weekday does not fit the date");
    }
    const bool end_of_day = hour_ == 24 && minute_ == 0 && second_ == 0 && ms_ == 0;
    if ((hour_ > 23 && !end_of_day) || minute_ > 59 || second_ > 60)
      return refuse("there is no such time of day");
    const Duration local =
        day.time_since_epoch() + Duration(((hour_ * 60 + minute_) * 60 + second_) * 1000 + ms_);
    return offset_ ? TimeReading{.time = UnixTime(local - *offset_)} : resolve_in_zone(local);
  }

  TimeReading resolve_in_zone(Duration local) const {
    if (!rule_.zone)
      return refuse(R"(it has no UTC offset; set "zone" to the sender's, such as "UTC" or "Europe/Berlin")");
    if (!zone_name_.empty() && zone_name_ != rule_.zone->name())
      return refuse(R"(it names another zone than "zone")");
    const Zone::Reading reading = rule_.zone->to_utc(local, abbreviation_);
    if (reading.ambiguous)
      return {reading.time, R"(clocks in "zone" showed this time twice, and the earlier counts)"};
    if (reading.time) return {reading.time};
    return refuse(abbreviation_.empty() ? R"(clocks in "zone" skipped this time)"
                                        : R"("zone" did not use this abbreviation at that time)");
  }

  TimeCursor cursor_;
  const TimestampRule& rule_;
  std::string_view problem_ = not_a_time;
  int year_ = 0;
  int month_ = 0;
  int day_ = 0;
  int weekday_ = 0;  // from 1 for Sunday; 0 if none was written
  int hour_ = 0;
  int minute_ = 0;
  int second_ = 0;
  int ms_ = 0;
  bool year_comes_last_ = false;
  std::optional<chrono::seconds> offset_;
  std::string_view abbreviation_;
  std::string_view zone_name_;
};

}  // namespace

TimeReading read_time(std::string_view text, const TimestampRule& rule) {
  text = util::trimmed(text);
  if (text.size() > longest_time) return refuse(not_a_time);
  if (const auto epoch = read_epoch(text, rule.unit)) return *epoch;
  for (const std::string_view opening : words("/Date(", "\\/Date(")) {
    if (text.starts_with(opening)) return read_dotnet(TimeCursor(text.substr(opening.size())));
  }
  return CalendarReader(text, rule).read();
}

std::optional<chrono::seconds> read_offset(std::string_view text) {
  TimeCursor cursor(text);
  const auto offset = take_offset(cursor);
  return cursor.done() ? offset : std::nullopt;
}

}  // namespace freshgate::policy
