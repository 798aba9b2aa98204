// Parses and prints durations and sizes.
#include "util/document/units.hpp"

#include <algorithm>
#include <charconv>
#include <span>

namespace freshgate::document {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

constexpr std::uint64_t second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour;

constexpr Unit time_units[] = {
    {"", second},       {"ms", 1},           {"s", second}, {"sec", second},
    {"second", second}, {"seconds", second}, {"m", minute}, {"min", minute},
    {"minute", minute}, {"minutes", minute}, {"h", hour},   {"hour", hour},
    {"hours", hour},    {"d", day},          {"day", day},  {"days", day},
};

constexpr Unit size_units[] = {
    {"", 1},
    {"b", 1},
    {"kb", 1'000},
    {"mb", 1'000'000},
    {"gb", 1'000'000'000},
    {"tb", 1'000'000'000'000},
    {"kib", 1ULL << 10},
    {"mib", 1ULL << 20},
    {"gib", 1ULL << 30},
    {"tib", 1ULL << 40},
};

struct Term {
  double amount;  // in the smallest unit
  Unit unit;
};

void skip_spaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

bool is_digit(char character) {
  return character >= '0' && character <= '9';
}

// Takes one number and its unit from the front of `text`.
std::optional<Term> take_term(std::string_view& text, std::span<const Unit> units) {
  skip_spaces(text);
  if (text.empty() || !is_digit(text[0])) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  skip_spaces(text);
  const std::string_view name = text.substr(0, text.find_first_of("0123456789 "));
  text.remove_prefix(name.size());
  skip_spaces(text);
  for (const Unit& unit : units) {
    if (unit.name == name) return Term{number * static_cast<double>(unit.factor), unit};
  }
  return std::nullopt;
}

// Zero often switches a feature off, so a small amount must not turn into it.
std::optional<std::uint64_t> rounded(double amount, std::uint64_t max) {
  if (amount > static_cast<double>(max) || (amount > 0 && amount < 1)) return std::nullopt;
  return static_cast<std::uint64_t>(__builtin_llround(amount));
}

}  // namespace

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  double total = 0;
  std::optional<std::uint64_t> larger_unit;
  do {
    const auto term = take_term(text, time_units);
    if (!term) return std::nullopt;
    // "1h30" and "5m5m" are more likely slips than sums.
    if (larger_unit && (term->unit.name.empty() || term->unit.factor >= *larger_unit)) return std::nullopt;
    if (term->unit.name.empty() && !text.empty()) return std::nullopt;
    larger_unit = term->unit.factor;
    total += term->amount;
  } while (!text.empty());
  const auto count = rounded(total, max_duration.count());
  if (!count) return std::nullopt;
  return std::chrono::milliseconds(*count);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  std::string_view rest = lower;
  const auto term = take_term(rest, size_units);
  if (!term || !rest.empty()) return std::nullopt;
  return rounded(term->amount, max_size);
}

std::string format_duration(std::chrono::milliseconds duration) {
  const bool negative = duration.count() < 0;
  std::uint64_t rest = negative ? 0 - static_cast<std::uint64_t>(duration.count()) : duration.count();
  std::string text = negative ? "-" : "";
  if (rest == 0) return "0s";
  if (rest < second) return text + std::to_string(rest) + "ms";
  for (const Unit unit : {Unit{"d", day}, Unit{"h", hour}, Unit{"m", minute}}) {
    if (rest >= unit.factor) text.append(std::to_string(rest / unit.factor)).append(unit.name);
    rest %= unit.factor;
  }
  if (rest == 0) return text;
  text += std::to_string(rest / second);
  if (rest % second != 0) {
    const std::string fraction = std::to_string(second + rest % second);
    text += "." + fraction.substr(1, fraction.find_last_not_of('0'));
  }
  return text + "s";
}

std::string format_size(std::uint64_t bytes) {
  constexpr const char* names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < std::size(names); ++unit) bytes /= 1024;
  return std::to_string(bytes) + names[unit];
}

}  // namespace freshgate::document
