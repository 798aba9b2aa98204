// Tries each level in turn, and merges the tallies that differ only there.
#include "proxy/traffic/fold.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "policy/filter.hpp"
#include "proxy/traffic/words.hpp"

namespace freshgate::traffic {
namespace {

// A word at either end more often names a system or a quantity than a thing, so it takes many to fold it.
constexpr std::size_t many_names = 8;

enum class Where : std::uint8_t { middle, ends };

// Those that are the same but for one level.
struct Siblings {
  std::vector<Tally*> all;
  std::vector<Tally*> numbered;
  bool has_wildcard = false;
};

void merge_into(const std::vector<Tally*>& members, const std::string& filter) {
  if (members.size() < 2) return;
  for (Tally* member : std::span(members).subspan(1)) members.front()->absorb(std::exchange(*member, {}));
  members.front()->filter = filter;
}

void erase_merged(std::vector<Tally>& tallies) {
  std::erase_if(tallies, [](const Tally& tally) { return tally.count == 0; });
}

void fold_level(std::vector<Tally>& tallies, std::size_t position, Where where) {
  std::unordered_map<std::string, Siblings> families;
  std::string key;
  for (Tally& tally : tallies) {
    if (static_cast<std::size_t>(std::ranges::count(tally.filter, '/')) < position) continue;
    const std::vector<std::string_view> levels = policy::split_levels(tally.filter);
    const bool at_end = position == 0 || position + 1 == levels.size();
    if (at_end != (where == Where::ends) || !is_foldable(levels[position], position)) continue;
    start_key(key, tally.direction, tally.label);
    append_filter(key, levels, 1U << position);
    Siblings& siblings = families[key];
    siblings.all.push_back(&tally);
    if (is_numbered(levels[position])) siblings.numbered.push_back(&tally);
    if (levels[position] == "+") siblings.has_wildcard = true;
  }
  for (const auto& [family, siblings] : families) {
    const bool takes_all =
        where == Where::middle || siblings.has_wildcard || siblings.all.size() >= many_names;
    merge_into(takes_all ? siblings.all : siblings.numbered, family.substr(family.find('\n') + 1));
  }
  erase_merged(tallies);
}

void sort_and_merge_equals(std::vector<Tally>& tallies) {
  const auto order = [](const Tally& tally) { return std::tie(tally.filter, tally.direction, tally.label); };
  std::ranges::sort(tallies, {}, order);
  Tally* first = nullptr;
  for (Tally& tally : tallies) {
    if (first != nullptr && order(*first) == order(tally)) {
      first->absorb(std::exchange(tally, {}));
    } else {
      first = &tally;
    }
  }
  erase_merged(tallies);
}

}  // namespace

std::vector<Tally> folded(std::vector<Tally> tallies) {
  sort_and_merge_equals(tallies);
  // Folding one level can make siblings at another.
  constexpr int most_rounds = 3;
  for (int round = 0; round < most_rounds; ++round) {
    const std::size_t before = tallies.size();
    for (const Where where : {Where::middle, Where::ends}) {
      for (std::size_t position = 0; position < max_levels; ++position) fold_level(tallies, position, where);
    }
    if (tallies.size() == before) break;
  }
  sort_and_merge_equals(tallies);
  return tallies;
}

bool is_foldable(std::string_view level, std::size_t position) {
  return level != "#" && (position > 0 || !level.starts_with('$')) && role_of_level(level) == Role::none;
}

void append_filter(std::string& text, std::span<const std::string_view> levels, std::uint32_t wildcards) {
  for (std::size_t position = 0; position < levels.size(); ++position) {
    if (position > 0) text += '/';
    text += (wildcards >> position & 1U) != 0 ? "+" : levels[position];
  }
}

// A rule's name has no control character.
void start_key(std::string& key, Direction direction, std::string_view label) {
  key.assign(1, direction == Direction::to_device ? '>' : '<').append(label) += '\n';
}

}  // namespace freshgate::traffic
