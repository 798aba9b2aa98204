// An order, and its signed form on the wire: a line "freshgate-order-1 KEY SIGNATURE", then the JSON that is
// signed.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/orders/keys.hpp"

namespace freshgate::orders {

using Millis = std::chrono::milliseconds;

inline constexpr std::size_t max_follows = 8;

enum class Kind : std::uint8_t { policy, cancel };

constexpr std::string_view name_of(Kind kind) {
  return kind == Kind::policy ? "policy" : "cancel";
}

struct Order {
  Kind kind = Kind::policy;
  std::string to;       // the gateway's control topic
  std::string subject;  // the policy's text, or the id of the command
  Millis issued{0};     // since 1970, by the signer's clock
  std::optional<Millis> life;
  // These two show, without a clock, what had already happened when it was signed.
  std::string mark;                  // from a status of that gateway
  std::vector<std::string> follows;  // the ids of earlier orders
};

std::string seal(const Order& order, const PrivateKey& key);

// Any bytes, seen as an order. It views them.
class Envelope {
 public:
  explicit Envelope(std::string_view bytes);

  // Of the signed part alone, so that no other spelling of the first line makes a new order of it.
  std::string id() const { return short_digest(body_); }
  const std::string& key_name() const { return key_name_; }
  // Nothing if one of the keys has signed it.
  std::optional<std::string> why_forged(const std::vector<PublicKey>& trusted) const;
  // Checks no signature. Throws document::Error.
  Order read() const;

 private:
  std::string key_name_;  // empty if the first line is wrong
  std::string signature_;
  std::string_view body_;
};

}  // namespace freshgate::orders
