// The vocabulary of topics.
#include "proxy/traffic/words.hpp"

#include <algorithm>

#include "policy/filter.hpp"
#include "util/text.hpp"

namespace freshgate::traffic {
namespace {

constexpr std::string_view command_levels =
    "cmd cmds cmnd command commands set control ctrl ctl rpc req request requests action actions exec "
    "execute "
    "order orders write do trigger actuate invoke";
constexpr std::string_view reply_levels =
    "ack acks nack res resp response responses reply replies result results";
constexpr std::string_view report_levels =
    "state status stat tele telemetry event events sensor sensors data log logs lwt online availability "
    "heartbeat info config settings";

bool is_between(char letter, char first, char last) {
  return letter >= first && letter <= last;
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char letter : name) {
    const bool is_capital = is_between(letter, 'A', 'Z');
    if (is_capital || is_between(letter, 'a', 'z')) {
      const bool continues = is_between(before, 'A', 'Z') || (is_between(before, 'a', 'z') && !is_capital);
      if (!continues) words.emplace_back();
      words.back() += util::lower_case({&letter, 1});
    }
    before = letter;
  }
  return words;
}

bool is_among(std::string_view word, std::string_view list) {
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

bool has_word(std::string_view name, std::string_view list) {
  return std::ranges::any_of(words_in(name), [&](const std::string& word) { return is_among(word, list); });
}

bool is_numbered(std::string_view level) {
  const bool is_version = level.size() == 2 && (level[0] == 'v' || level[0] == 'V');
  const auto is_digit = [](char letter) { return is_between(letter, '0', '9'); };
  return !is_version && !level.empty() &&
         (is_digit(level.back()) || std::ranges::count_if(level, is_digit) > 1);
}

Role role_of_level(std::string_view level) {
  if (is_numbered(level)) return Role::none;
  if (has_word(level, reply_levels)) return Role::reply;
  if (has_word(level, report_levels) && !level.starts_with("set_")) return Role::report;
  return has_word(level, command_levels) ? Role::command : Role::none;
}

RoleLevel role_of_topic(std::string_view topic) {
  const std::vector<std::string_view> levels = policy::split_levels(topic);
  for (std::size_t position = levels.size(); position-- > 0;) {
    const Role role = role_of_level(levels[position]);
    if (role != Role::none) return {role, position, levels[position]};
  }
  return {};
}

}  // namespace freshgate::traffic
