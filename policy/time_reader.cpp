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

// A modem that has not heard from its network yet is in 1970 or 1980.
int full_year(int two_digits) {
  return two_digits + (two_digits < 70 ? 2000 : 1900);
}

// A date and a time of day as they were written, in no zone.
struct CivilTime {
  chrono::year_month_day date() const { return chrono::year(year) / month / day; }

  std::optional<std::string_view> problem() const {
    if (!date().ok()) return "there is no such day";
    const bool end_of_day = hour == 24 && minute == 0 && second == 0 && ms == 0;
    if ((hour > 23 && !end_of_day) || minute > 59 || second > 60) return "there is no such time of day";
    return std::nullopt;
  }

  Duration since_epoch() const {
    return chrono::sys_days(date()).time_since_epoch() +
           Duration(((hour * 60 + minute) * 60 + second) * 1000 + ms);
  }

  int year = 0;
  int month = 0;
  int day = 0;
  int hour = 0;
  int minute = 0;
  int second = 0;
  int ms = 0;
};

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

// A cellular modem's clock (3GPP TS 27.007, +CCLK and +CSDF): "26/03/04,11:20:30+04", or with a year of four
// digits. The time is local, and the offset counts quarters of an hour. Nothing for text of another shape.
std::optional<TimeReading> read_modem_clock(TimeCursor cursor, const TimestampRule& rule) {
  if (cursor.take_ignoring_case("+cclk:")) cursor.skip_spaces();
  const bool quoted = cursor.take('"');
  const std::size_t year_digits = cursor.digits_ahead();
  if (year_digits != 2 && year_digits != 4) return std::nullopt;
  CivilTime time;
  cursor.take_number(time.year, year_digits, year_digits);
  for (const auto& [separator, number] : {std::pair('/', &time.month),
                                          {'/', &time.day},
                                          {',', &time.hour},
                                          {':', &time.minute},
                                          {':', &time.second}}) {
    if (!cursor.take(separator) || !cursor.take_number(*number, 2, 2)) return std::nullopt;
  }
  const bool west = cursor.peek() == '-';
  int quarters = 0;
  if (!cursor.take_one_of("+-") || cursor.digits_ahead() > 2 || !cursor.take_number(quarters, 1, 2))
    return std::nullopt;
  const bool has_summer_flag = cursor.take(',') && cursor.take_one_of("012");
  if ((quoted && !cursor.take('"')) || !cursor.done()) return std::nullopt;

  if (quarters > 96) return refuse("a modem's offset is at most 96 quarters of an hour");
  if (has_summer_flag && quarters != 0)
    return refuse(
        "modems that add a daylight saving flag give local time or UTC, by their mode; send +CCLK's time");
  if (year_digits == 2) {
    if (rule.date_order) return refuse(R"(a modem puts the year first, but "date_order" puts it last)");
    time.year = full_year(time.year);
  }
  if (const auto problem = time.problem()) return refuse(*problem);
  return TimeReading{.time =
                         UnixTime(time.since_epoch() - chrono::minutes(15) * (west ? -quarters : quarters))};
}

// Reads a date, a time of day and a zone, in the orders that publishers use.
class CalendarReader {
 public:
  CalendarReader(std::string_view text, const TimestampRule& rule) : cursor_(text), rule_(rule) {}

  TimeReading read() {
    if (!take_date() || !take_time_of_day()) return refuse(problem_);
    if (offset_may_count_quarters())
      return refuse(
          "its offset could be in hours or, as a modem's, in quarters of an hour; write it as +01:00");
    if (!take_zone()) return refuse("what follows its offset contradicts it");
    if (year_comes_last_) {
      cursor_.skip_spaces();
      if (!cursor_.take_number(time_.year, 4, 4)) return refuse(not_a_time);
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
      if (take_name(month_names, time_.month)) return take_date_after_month();
    }
    const std::size_t digits = cursor_.digits_ahead();
    if (digits == 8) {
      return cursor_.take_number(time_.year, 4, 4) && cursor_.take_number(time_.month, 2, 2) &&
             cursor_.take_number(time_.day, 2, 2);
    }
    if (digits != 4) return take_date_from_small_number();
    cursor_.take_number(time_.year, 4, 4);
    const char separator = cursor_.peek();
    slashed_ = separator == '/';
    return cursor_.take_one_of("-/.") && cursor_.take_number(time_.month, 1, 2) && cursor_.take(separator) &&
           cursor_.take_number(time_.day, 1, 2);
  }

  // "Mar 04 2026", "March 4, 2026", or "Mar  4" with the year at the very end.
  bool take_date_after_month() {
    cursor_.skip_spaces();
    if (!cursor_.take_number(time_.day, 1, 2)) return false;
    skip_comma();
    year_comes_last_ = cursor_.digits_ahead() != 4;
    return year_comes_last_ || cursor_.take_number(time_.year, 4, 4);
  }

  // "04 Mar 2026", "04-Mar-26", "04/03/2026" or "3/4/2026".
  bool take_date_from_small_number() {
    if (!cursor_.take_number(time_.day, 1, 2)) return false;
    const char separator = cursor_.peek();
    if (!cursor_.take_one_of(" -/.")) return false;
    const bool named = take_name(month_names, time_.month);
    if ((!named && !cursor_.take_number(time_.month, 1, 2)) || !cursor_.take(separator)) return false;
    if (named && weekday_ != 0 && cursor_.digits_ahead() == 2) {
      cursor_.take_number(time_.year, 2, 2);
      time_.year = full_year(time_.year);
      return true;
    }
    if (!cursor_.take_number(time_.year, 4, 4)) return false;
    if (named) return true;
    if (rule_.date_order == DateOrder::mdy) std::swap(time_.day, time_.month);
    // Even "25/03" is refused: what works only after the 12th of each month would pass a trial, then fail.
    if (!rule_.date_order)
      problem_ = R"(day and month could be either way round; set "date_order" to "dmy" or "mdy")";
    return rule_.date_order.has_value();
  }

  bool take_time_of_day() {
    if (!year_comes_last_ && TimeCursor::is_digit(cursor_.peek())) return false;
    const char lead = cursor_.peek();
    comma_joined_ = lead == ',' && TimeCursor::is_digit(cursor_.peek(1));
    if (!cursor_.take_one_of("Tt-_:") && !cursor_.take_ignoring_case(" at ")) skip_comma();
    const std::size_t digits = cursor_.digits_ahead();
    if (!cursor_.take_number(time_.hour, 1, 2)) return false;
    const bool packed = digits == 4 || digits == 6;
    if (!(packed || cursor_.take(':')) || !cursor_.take_number(time_.minute, packed ? 2 : 1, 2)) return false;
    if (packed ? digits == 6 : cursor_.take(':')) {
      if (!cursor_.take_number(time_.second, 1, 2)) return false;
      if (cursor_.take_one_of(".,")) {
        const std::string_view fraction = cursor_.take_digits();
        if (fraction.empty()) return false;
        for (std::size_t i = 0; i < 3; ++i)
          time_.ms = time_.ms * 10 + (i < fraction.size() ? fraction[i] - '0' : 0);
      }
    } else if (lead == '-') {
      problem_ = "it could be a date with an offset and no time of day; add the seconds";
      return false;
    }
    spaced_ = cursor_.peek() == ' ';
    cursor_.skip_spaces();
    return take_half_of_day();
  }

  // Firmware respells a modem's date and keeps its "+04", and other programs write hours in the same shapes.
  bool offset_may_count_quarters() const {
    TimeCursor ahead = cursor_;
    int number = 0;
    return (comma_joined_ || (slashed_ && !spaced_)) && ahead.take_one_of("+-") &&
           ahead.digits_ahead() <= 2 && ahead.take_number(number, 1, 2) && number != 0 && ahead.peek() != ':';
  }

  bool take_half_of_day() {
    TimeCursor ahead = cursor_;
    const std::string_view word = ahead.take_word();
    const bool afternoon = TimeCursor::same_ignoring_case(word, "pm");
    if (!afternoon && !TimeCursor::same_ignoring_case(word, "am")) return true;
    if (time_.hour < 1 || time_.hour > 12) return false;
    time_.hour = time_.hour % 12 + (afternoon ? 12 : 0);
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
  bool take_zone() {
    const bool says_utc = TimeCursor::is_letter(cursor_.peek());
    offset_ = take_offset(cursor_);
    if (cursor_.done()) return true;
    const bool spaced = cursor_.peek() == ' ';
    cursor_.skip_spaces();
    if (!offset_ || (spaced && !cursor_.rest().starts_with("m="))) abbreviation_ = cursor_.take_word();
    zone_name_ = take_enclosed('[', ']');
    if (!offset_) return true;
    for (const std::string_view half : words("am", "pm")) {
      if (TimeCursor::same_ignoring_case(abbreviation_, half)) return false;
    }
    // "Z CET" is local time with a Z written into the format.
    if (says_utc && offset_ == chrono::seconds(0) && !abbreviation_.empty() && !read_offset(abbreviation_))
      return false;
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
    return true;
  }

  TimeReading resolve() const {
    if (const auto problem = time_.problem()) return refuse(*problem);
    if (weekday_ != 0 && chrono::weekday(time_.date()) != chrono::weekday(weekday_ - 1)) {
      return refuse("the weekday does not fit the date");
    }
    const Duration local = time_.since_epoch();
    return offset_ ? TimeReading{.time = UnixTime(local - *offset_)} : resolve_in_zone(local);
  }

  TimeReading resolve_in_zone(Duration local) const {
    if (!rule_.zone)
      return refuse(R"(it has no UTC offset; set "zone" to the sender's, such as "UTC" or "Europe/Berlin")");
    if (!zone_name_.empty() && zone_name_ != rule_.zone->name())
      return refuse(R"(it names another zone than "zone")");
    const Zone::Reading reading = rule_.zone->to_utc(local, abbreviation_);
    if (reading.again)
      return {.time = reading.time,
              .remark = R"(clocks in "zone" show this time twice, and it may be from the first)",
              .again = reading.again};
    if (reading.time) return {reading.time};
    return refuse(abbreviation_.empty() ? R"(clocks in "zone" skipped this time)"
                                        : R"("zone" did not use this abbreviation at that time)");
  }

  TimeCursor cursor_;
  const TimestampRule& rule_;
  std::string_view problem_ = not_a_time;
  CivilTime time_;
  int weekday_ = 0;  // from 1 for Sunday; 0 if none was written
  bool year_comes_last_ = false;
  // The punctuation that a modem uses: 2026/03/04,11:20:30+04.
  bool slashed_ = false;
  bool comma_joined_ = false;
  bool spaced_ = false;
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
  if (const auto modem = read_modem_clock(TimeCursor(text), rule)) return *modem;
  return CalendarReader(text, rule).read();
}

std::optional<chrono::seconds> read_offset(std::string_view text) {
  TimeCursor cursor(text);
  const auto offset = take_offset(cursor);
  return cursor.done() ? offset : std::nullopt;
}

}  // namespace freshgate::policy
