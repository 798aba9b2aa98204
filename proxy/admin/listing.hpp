// What the routes that return lists have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/model/batch.hpp"
#include "policy/document/writer.hpp"
#include "proxy/admin/http.hpp"

namespace freshgate::admin {

// A page ends early once it is this large: a topic or an id alone can be 64 KiB.
inline constexpr std::size_t page_bytes = std::size_t{1} << 20;
inline constexpr std::size_t preview_bytes = 256;

std::size_t page_limit(const Target& target);

// A place in a list that is ordered by a name and then by upstream.
using NameCursor = std::pair<std::string, std::string>;
std::string cursor_text(std::string_view name, std::string_view upstream);
std::optional<NameCursor> read_name_cursor(const Target& target);

// The `topic` parameter: a topic or an MQTT filter.
std::optional<std::string> read_topic(const Target& target);

std::optional<std::string_view> unless_empty(std::string_view text);
std::int64_t unix_ms(core::UnixTime time);
// Never negative; empty for no deadline.
std::optional<std::int64_t> remaining_ms(core::Instant deadline, core::Instant now);

void write_usage(document::Writer& json, std::string_view key, const core::Usage& usage);
// `start` is the payload, or at least its first preview_bytes + 3 bytes.
void write_payload(document::Writer& json, std::string_view start, std::uint64_t size);

}  // namespace freshgate::admin
