// Writes and reads an order.
#include "proxy/orders/order.hpp"

#include <algorithm>

#include "util/document/reader.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace freshgate::orders {
namespace {

// It is in the signed part too, so that nothing else that the key has signed can pass for an order.
constexpr std::string_view format_name = "freshgate-order-1";
constexpr std::size_t name_digits = 16;
constexpr std::size_t signature_digits = 128;
constexpr std::int64_t max_milliseconds = std::int64_t{1} << 53;

}  // namespace

std::string seal(const Order& order, const PrivateKey& key) {
  util::Json json{{"format", format_name}, {"to", order.to}, {"issued_ms", order.issued.count()}};
  if (order.life) json["life_ms"] = order.life->count();
  if (!order.mark.empty()) json["mark"] = order.mark;
  if (!order.follows.empty()) json["follows"] = order.follows;
  json[name_of(order.kind)] = order.subject;
  const std::string body = util::json_text(json);
  return std::string(format_name) + ' ' + key.public_key().name() + ' ' +
         util::to_hex(key.sign(body), util::Letters::lower) + '\n' + body;
}

Envelope::Envelope(std::string_view bytes) : body_(bytes) {
  constexpr std::size_t name_at = format_name.size() + 1;
  constexpr std::size_t signature_at = name_at + name_digits + 1;
  constexpr std::size_t body_at = signature_at + signature_digits + 1;
  if (bytes.size() < body_at || !bytes.starts_with(format_name) || bytes[name_at - 1] != ' ' ||
      bytes[signature_at - 1] != ' ' || bytes[body_at - 1] != '\n')
    return;
  const std::string_view name = bytes.substr(name_at, name_digits);
  const auto signature = util::from_hex(bytes.substr(signature_at, signature_digits));
  if (!signature || !util::from_hex(name)) return;
  key_name_ = name;
  signature_ = *signature;
  body_ = bytes.substr(body_at);
}

std::optional<std::string> Envelope::why_forged(const std::vector<PublicKey>& trusted) const {
  if (key_name_.empty()) return "it is not a signed order";
  const auto key = std::ranges::find(trusted, key_name_, &PublicKey::name);
  if (key == trusted.end()) return "the key " + key_name_ + " is not among this gateway's trusted_keys";
  if (!key->has_signed(body_, signature_)) return "its signature does not match";
  return std::nullopt;
}

Order Envelope::read() const {
  const document::Document body = document::parse(body_, "order");
  // A key that is unknown here could be a condition, so it is not passed over.
  const document::Object object = document::Node(body).object(
      {"format", "to", "issued_ms", "life_ms", "mark", "follows", "policy", "cancel"});
  object.require("format").index_in({format_name});
  if (object.has("policy") == object.has("cancel"))
    object.node().fail(R"(it needs either "policy" or "cancel")");
  Order order{.kind = object.has("policy") ? Kind::policy : Kind::cancel,
              .to = object.require("to").string(),
              .issued = Millis(object.require("issued_ms").integer(0, max_milliseconds))};
  order.subject = object.require(name_of(order.kind)).nonempty_string();
  if (order.kind == Kind::cancel || object.has("life_ms"))
    order.life = Millis(object.require("life_ms").integer(1, max_milliseconds));
  if (const auto mark = object.find("mark")) order.mark = mark->string();
  if (const auto follows = object.find("follows")) {
    for (const document::Node& id : follows->list()) order.follows.push_back(id.string());
  }
  return order;
}

}  // namespace freshgate::orders
