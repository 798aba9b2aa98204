// The words that a policy uses for each setting's choices, in the order of the enumerators.
#pragma once

#include <array>
#include <string_view>

namespace freshgate::policy {

template <typename... Text>
constexpr std::array<std::string_view, sizeof...(Text)> words(Text... text) {
  return {text...};
}

inline constexpr auto kind_names = words("command", "state", "event");
inline constexpr auto queue_names = words("all", "latest", "none");
inline constexpr auto mode_names = words("enforce", "observe");
inline constexpr auto retain_names = words("block", "reject", "allow");
inline constexpr auto action_names = words("drop", "deliver");
inline constexpr auto means_names = words("issued", "deadline");
inline constexpr auto unit_names = words("auto", "s", "ms", "us", "ns");
inline constexpr auto date_order_names = words("dmy", "mdy");
inline constexpr auto direction_names = words("to_device", "from_device");
inline constexpr auto format_names = words("json", "cbor", "msgpack");
inline constexpr auto source_names =
    words("field", "user_property", "topic_level", "topic_param", "protobuf_field", "correlation_data");
inline constexpr auto drop_reason_names =
    words("expired", "ttl_exceeded", "unknown_age", "expiry_missing", "timestamp_stale", "timestamp_future",
          "timestamp_missing", "timestamp_invalid", "clock_untrusted", "retained_command", "duplicate",
          "unconfirmed", "superseded", "not_queued", "queue_full", "too_large", "upstream_refused",
          "session_ended", "identity_changed", "purged", "cancelled", "not_authorized", "malformed");
inline constexpr auto command_outcome_names =
    words("queued", "sent", "delivered", "refused", "executed", "rejected", "unanswered", "dropped");

}  // namespace freshgate::policy
