// Requests and responses, as the routes see them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "util/json.hpp"

namespace freshgate::admin {

using util::Json;
using Pairs = std::vector<std::pair<std::string, std::string>>;

// Thrown for a request that cannot be served; becomes {"error": what()}.
class Refusal : public std::runtime_error {
 public:
  Refusal(int http_status, const std::string& sentence) : std::runtime_error(sentence), status(http_status) {}
  int status;
};

// The path and query of a request, percent-decoded. The readers throw Refusal.
struct Target {
  static Target parse(std::string_view text);

  std::optional<std::string> text(std::string_view name) const;
  std::optional<std::uint64_t> number(std::string_view name, std::uint64_t min, std::uint64_t max) const;
  std::optional<bool> flag(std::string_view name) const;

  std::vector<std::string> segments;  // "/" has one, which is empty
  Pairs query;                        // no name twice
};

struct Request {
  Target target;
  std::string id;  // what stood for {id} in the route's path
  std::vector<std::string> if_match;
  std::string body;
};

struct Response {
  static Response json(const Json& body, int status = 200);
  static Response text(std::string body, int status = 200);
  static Response error(int status, std::string_view sentence);

  // The status line and all headers.
  std::string head() const;

  int status = 200;
  std::string_view content_type;
  std::string body;
  Pairs headers;  // never a peer's text
};

// Answers a request, now or later. Harmless if the client has gone.
using Reply = std::function<void(Response)>;

// What `produce` returns, or the error that it throws.
Response response_of(const std::function<Response()>& produce);

}  // namespace freshgate::admin
