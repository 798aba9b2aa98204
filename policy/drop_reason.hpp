// Why a message was not delivered. The names are public, and the numbers are stored: only append.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace freshgate::policy {

enum class DropReason : std::uint8_t {
  expired,
  ttl_exceeded,
  unknown_age,
  expiry_missing,
  timestamp_stale,
  timestamp_future,
  timestamp_missing,
  timestamp_invalid,
  clock_untrusted,
  retained_command,
  duplicate,
  unconfirmed,
  superseded,
  not_queued,
  queue_full,
  too_large,
  upstream_refused,
  session_ended,
  identity_changed,
  purged,
  cancelled,
  not_authorized,
  malformed,
};

inline constexpr std::size_t drop_reason_count = static_cast<std::size_t>(DropReason::malformed) + 1;

std::string_view name_of(DropReason reason);
std::optional<DropReason> drop_reason_named(std::string_view name);

}  // namespace freshgate::policy
