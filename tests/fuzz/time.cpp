// Reads arbitrary text as a time: what is accepted must be in range, and settings may only add readings.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "policy/text.hpp"
#include "policy/time_reader.hpp"
#include "policy/zone.hpp"

namespace {

using namespace freshgate::policy;

void require(bool condition) {
  if (!condition) std::abort();
}

std::optional<UnixTime> checked(std::string_view text, const TimestampRule& rule) {
  const TimeReading reading = read_time(text, rule);
  require(reading.time || !reading.remark.empty());
  if (!reading.time) return std::nullopt;
  require(std::chrono::abs(reading.time->time_since_epoch()) <= farthest_time);
  const std::string written = time_text(*reading.time);
  require(!written.ends_with('Z') || read_time(written, {}).time == reading.time);
  return reading.time;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const TimestampRule local{.zone = Zone::named("America/New_York"), .date_order = DateOrder::mdy};
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const auto plain = checked(text, {});
  const auto with_settings = checked(text, local);
  // But for a modem's short year, which a date order contradicts.
  require(!plain || plain == with_settings ||
          (!with_settings && plain == checked(text, {.zone = local.zone})));
  checked(text, {.unit = TimeUnit::s});
  checked(text, {.unit = TimeUnit::ns});
  return 0;
}
