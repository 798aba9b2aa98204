// Decodes a request's target and words a response's head.
#include "proxy/admin/http.hpp"

#include <charconv>

#include "util/document/reader.hpp"
#include "util/url.hpp"

namespace freshgate::admin {
namespace {

using document::quote;

constexpr std::size_t max_parameters = 32;

constexpr std::string_view common_headers =
    "Connection: close\r\n"
    "Cache-Control: no-store\r\n"
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: no-referrer\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "X-Frame-Options: DENY\r\n";

constexpr std::pair<int, std::string_view> status_phrases[] = {
    {200, "OK"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {409, "Conflict"},
    {412, "Precondition Failed"},
    {413, "Content Too Large"},
    {422, "Unprocessable Content"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {503, "Service Unavailable"},
    {505, "HTTP Version Not Supported"},
    {507, "Insufficient Storage"},
};

std::string_view phrase_of(int status) {
  for (const auto& [code, phrase] : status_phrases) {
    if (code == status) return phrase;
  }
  return "Error";
}

}  // namespace

Target Target::parse(std::string_view text) {
  if (!text.starts_with('/')) throw Refusal(400, "the request's target must be a path that begins with /");
  auto parsed = util::parse_target(text);
  if (!parsed) throw Refusal(400, quote(text) + " is not percent-encoded properly; write a % sign as %25");
  if (parsed->parameters.size() > max_parameters) throw Refusal(400, "there are too many parameters");
  Target target{.segments = std::move(parsed->segments)};
  for (auto& parameter : parsed->parameters) {
    if (target.text(parameter.first))
      throw Refusal(400, "the parameter " + quote(parameter.first) + " is given twice");
    target.query.push_back(std::move(parameter));
  }
  return target;
}

std::optional<std::string> Target::text(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> Target::number(std::string_view name, std::uint64_t min,
                                            std::uint64_t max) const {
  const auto digits = text(name);
  if (!digits) return std::nullopt;
  std::uint64_t value = 0;
  const char* const end = digits->data() + digits->size();
  const auto [stop, error] = std::from_chars(digits->data(), end, value);
  if (error != std::errc() || stop != end || value < min || value > max) {
    throw Refusal(400, quote(name) + " must be a whole number from " + std::to_string(min) + " to " +
                           std::to_string(max) + ", not " + quote(*digits));
  }
  return value;
}

std::optional<bool> Target::flag(std::string_view name) const {
  const auto word = text(name);
  if (!word) return std::nullopt;
  if (*word != "true" && *word != "false") {
    throw Refusal(400, quote(name) + " must be true or false, not " + quote(*word));
  }
  return *word == "true";
}

Response Response::json(const Json& body, int status) {
  return {status, "application/json", util::json_text(body) + '\n'};
}

Response Response::text(std::string body, int status) {
  return {status, "text/plain; charset=utf-8", std::move(body)};
}

Response Response::error(int status, std::string_view sentence) {
  Response response = json({{"error", sentence}}, status);
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"freshgate\"");
  return response;
}

std::string Response::head() const {
  std::string head = "HTTP/1.1 " + std::to_string(status) + ' ';
  head.append(phrase_of(status)).append("\r\nContent-Type: ").append(content_type);
  head.append("\r\nContent-Length: ").append(std::to_string(body.size())).append("\r\n");
  for (const auto& [name, value] : headers) head.append(name).append(": ").append(value).append("\r\n");
  return head.append(common_headers).append("\r\n");
}

Response response_of(const std::function<Response()>& produce) {
  try {
    return produce();
  } catch (const Refusal& refusal) {
    return Response::error(refusal.status, refusal.what());
  } catch (const std::exception& error) {
    return Response::error(500, error.what());
  }
}

}  // namespace freshgate::admin
