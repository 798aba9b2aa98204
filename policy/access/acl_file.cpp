// Reads the lines as Mosquitto 2.0 does, but for tabs and indented comments, which it does not take.
#include "policy/access/acl_file.hpp"

#include <algorithm>
#include <optional>

#include "codec/topic.hpp"
#include "util/document/reader.hpp"

namespace freshgate::policy {
namespace {

using document::Error;
using document::quote;

std::optional<Right> right_named(std::string_view word) {
  if (word == "read") return Right::read;
  if (word == "write") return Right::write;
  if (word == "readwrite") return Right::read_write;
  if (word == "deny") return Right::deny;
  return std::nullopt;
}

AclEntry read_entry(const Line& line, std::string_view rest, std::vector<std::string>& warnings) {
  const std::string_view first = take_word(rest);
  if (first.empty()) throw Error(line.place, "the topic is missing");
  const std::optional<Right> right = right_named(first);
  if (!rest.empty() && !right) {
    throw Error(line.place, quote(first) +
                                " is not read, write, readwrite or deny; a topic with spaces needs "
                                "one of them before it, and a comment needs a line of its own");
  }
  if (rest.empty() && right) {
    warnings.push_back(
        document::describe(line.place, "no topic follows, so this grants the topic " + quote(first)));
  }
  const std::string_view filter = rest.empty() ? first : rest;
  if (!codec::is_valid_topic_filter(filter)) {
    throw Error(line.place, quote(filter) +
                                " is not a topic filter: + and # each take a whole level, # only "
                                "the last, and a comment needs a line of its own");
  }
  return {rest.empty() ? Right::read_write : right.value_or(Right::deny), std::string(filter)};
}

// Whatever their order, any denial wins over any grant.
void put_denials_first(AclEntries& entries) {
  std::ranges::partition(entries, [](const AclEntry& entry) { return entry.right == Right::deny; });
}

}  // namespace

Acl read_acl_file(const TextFile& file, std::vector<std::string>& warnings) {
  Acl acl;
  std::string user;
  for (const Line& line : lines_of(file)) {
    if (!codec::is_valid_string(line.text)) {
      throw Error(line.place, "this line is not UTF-8, or has over 65535 bytes; save the file as UTF-8");
    }
    std::string_view rest = line.text;
    const std::string_view keyword = take_word(rest);
    if (keyword == "user") {
      if (rest.empty()) throw Error(line.place, "the user name is missing");
      if (rest.find(" #") != std::string_view::npos) {
        warnings.push_back(document::describe(
            line.place, "the user name is " + quote(rest) + "; a comment needs a line of its own"));
      }
      user = rest;
    } else if (keyword == "topic") {
      acl.of_user[user].push_back(read_entry(line, rest, warnings));
    } else if (keyword == "pattern") {
      acl.patterns.push_back(read_entry(line, rest, warnings));
    } else {
      throw Error(line.place, "a line must begin with user, topic, pattern or #");
    }
  }
  for (auto& [name, entries] : acl.of_user) put_denials_first(entries);
  put_denials_first(acl.patterns);
  if (acl.of_user.empty() && acl.patterns.empty()) {
    warnings.push_back(document::describe({file.name}, "nothing is granted, so no message can pass"));
  }
  return acl;
}

}  // namespace freshgate::policy
