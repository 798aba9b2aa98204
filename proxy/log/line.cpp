// Formats lines so that no value can end one early or pass for another field.
#include "proxy/log/line.hpp"

#include <cmath>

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

}  // namespace freshgate::log
