// Splits a search into words, and compares without regard to case.
#include "proxy/admin/search.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <sstream>

#include "codec/topic.hpp"
#include "proxy/admin/listing.hpp"
#include "util/text.hpp"

namespace freshgate::admin {
namespace {

constexpr std::size_t max_search_bytes = 1024;

// In lower case: in every alphabet, or on a system without that locale from A to Z.
std::string folded(std::string_view text) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) return util::lower_case(text);
  const locale_t usual = uselocale(unicode);
  std::string lower;
  std::mbstate_t state{};
  std::array<char, MB_LEN_MAX> bytes{};
  for (wchar_t letter = 0; !text.empty();) {
    const std::size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    if (length == 0 || length > text.size()) break;  // not UTF-8
    lower.append(bytes.data(),
                 std::wcrtomb(bytes.data(), static_cast<wchar_t>(std::towlower(letter)), &state));
    text.remove_prefix(length);
  }
  uselocale(usual);
  return lower.append(text);
}

std::string filter_in(const std::string& word) {
  refuse_policy_wildcard(word);
  if (word.find_first_of("+#") == std::string::npos || !codec::is_valid_topic_filter(word)) return {};
  return word + (word.ends_with('#') ? "" : word.ends_with('/') ? "#" : "/#");
}

}  // namespace

Search::Search(std::string_view text) {
  if (text.size() > max_search_bytes) throw Refusal(400, R"("search" can have at most 1024 bytes)");
  std::istringstream words(folded(text));
  for (std::string word; words >> word;) words_.push_back({word, filter_in(word)});
}

bool Search::finds(std::initializer_list<std::string_view> names, std::string_view topic) const {
  if (is_empty()) return true;
  const std::string folded_topic = folded(topic);
  std::string all = folded_topic;
  for (const std::string_view name : names) all.append(" ").append(folded(name));
  return std::ranges::all_of(words_, [&](const Word& word) {
    return all.find(word.text) != std::string::npos ||
           (!topic.empty() && !word.filter.empty() && codec::topic_matches(word.filter, folded_topic));
  });
}

}  // namespace freshgate::admin
