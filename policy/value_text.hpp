// The text of a value, with its JSON or percent escapes undone as it is read.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "policy/source.hpp"

namespace freshgate::policy {

bool text_equals(const Value& value, std::string_view text, bool ignore_case = false);
// A view of the message if the value is plain, else of `buffer`; nothing if it does not fit there.
std::optional<std::string_view> text_in(const Value& value, std::span<char> buffer);
std::string text_of(const Value& value);

// Calls `use` with the text, which is a copy only if the value has escapes.
template <typename Use>
auto with_text(const Value& value, Use use) {
  return value.is_verbatim() ? use(value.raw) : use(text_of(value));
}

}  // namespace freshgate::policy
