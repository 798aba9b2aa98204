// Formats lines so that no value can end one early or pass for another field.
#include "proxy/log/line.hpp"

#include <cmath>
#include <ctime>

#include <fmt/core.h>

#include "util/document/utf8.hpp"

namespace freshgate::log {
namespace {

void append_text(std::string& out, Format format, std::string_view text) {
  const std::string_view kept = document::utf8_prefix(text, max_value_bytes);
  std::string escaped;
  document::append_escaped(escaped, kept);
  if (kept.size() < text.size()) escaped += fmt::format("... ({} bytes)", text.size());
  const bool bare =
      format == Format::text && !escaped.empty() && escaped.find_first_of(" =\\") == std::string::npos;
  if (!bare) out += '"';
  out += escaped;
  if (!bare) out += '"';
}

void append_value(std::string& out, Format format, const Value& value) {
  switch (value.type) {
    case Value::Type::text:
      append_text(out, format, value.text);
      break;
    case Value::Type::flag:
      out += value.natural != 0 ? "true" : "false";
      break;
    case Value::Type::integer:
      out += std::to_string(value.integer);
      break;
    case Value::Type::natural:
      out += std::to_string(value.natural);
      break;
    case Value::Type::real:
      out += std::isfinite(value.real) ? fmt::format("{}", value.real) : "null";
      break;
    case Value::Type::absent:
      break;
  }
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(whole);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900, utc.tm_mon + 1,
                     utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     (time - whole) / std::chrono::milliseconds(1));
}

}  // namespace

std::string format_body(Format format, std::string_view message, std::span<const Field> fields) {
  const bool json = format == Format::json;
  std::string body;
  if (json) {
    body = "\"message\":";
    append_text(body, format, message);
  } else {
    document::append_escaped(body, document::utf8_prefix(message, max_value_bytes));
  }
  for (const Field& field : fields) {
    if (field.value.type == Value::Type::absent) continue;
    body += json ? ",\"" : " ";
    if (field.key == "time" || field.key == "level" || field.key == "message") body += "field_";
    document::append_escaped(body, field.key);
    body += json ? "\":" : "=";
    append_value(body, format, field.value);
  }
  return body;
}

std::string format_line(Format format, std::chrono::system_clock::time_point time, Level level,
                        std::string_view body) {
  constexpr std::string_view names[] = {"debug", "info", "warn", "error"};
  const std::string_view name = names[static_cast<std::size_t>(level)];
  if (format == Format::text) return fmt::format("{} {:<5} {}\n", format_time(time), name, body);
  return fmt::format("{{\"time\":\"{}\",\"level\":\"{}\",{}}}\n", format_time(time), name, body);
}

}  // namespace freshgate::log
