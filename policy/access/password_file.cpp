// Reads the users, and checks the shape of their hashes.
#include "policy/access/password_file.hpp"

#include <charconv>

#include "codec/topic.hpp"
#include "util/document/reader.hpp"
#include "util/text.hpp"

namespace freshgate::policy {
namespace {

constexpr int max_rounds = 10'000'000;
constexpr std::size_t digest_letters = 88;

bool is_base64(std::string_view text) {
  const std::string_view letters = text.substr(0, text.find_last_not_of('=') + 1);
  return !letters.empty() && text.size() % 4 == 0 && text.size() - letters.size() <= 2 &&
         letters.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") ==
             std::string_view::npos;
}

std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

std::string why_unusable(std::string_view hash) {
  if (hash.starts_with("$6$") || hash.starts_with("$7$")) return "the hash is damaged";
  return hash.starts_with('$') ? "only $6$ and $7$ hashes are known" : "the password is not hashed";
}

}  // namespace

std::optional<HashParts> split_hash(std::string_view hash) {
  const bool is_pbkdf2 = hash.starts_with("$7$");
  if (!is_pbkdf2 && !hash.starts_with("$6$")) return std::nullopt;
  hash.remove_prefix(3);
  HashParts parts;
  if (is_pbkdf2) {
    const std::string_view digits = take_field(hash, '$');
    int rounds = 0;
    const bool is_number = std::from_chars(digits.begin(), digits.end(), rounds).ptr == digits.end();
    if (!is_number || rounds < 1 || rounds > max_rounds) return std::nullopt;
    parts.pbkdf2_rounds = rounds;
  }
  parts.salt = take_field(hash, '$');
  parts.digest = hash;
  if (!is_base64(parts.salt) || !is_base64(hash) || hash.size() != digest_letters) return std::nullopt;
  return parts;
}

std::string_view user_of(const Line& line) {
  const std::size_t colon = line.text.find(':');
  return colon == std::string_view::npos ? "" : util::trimmed(line.text.substr(0, colon));
}

PasswordHashes read_password_file(const TextFile& file, std::vector<std::string>& warnings) {
  PasswordHashes hashes;
  for (const Line& line : lines_of(file)) {
    const auto warn = [&](const std::string& problem) {
      warnings.push_back(document::describe(line.place, problem));
    };
    const std::string_view user = user_of(line);
    std::string_view rest = line.text.substr(line.text.find(':') + 1);
    const std::string_view hash = util::trimmed(take_field(rest, ':'));
    if (user.empty()) {
      warn("this line is ignored: it is not USER:HASH");
    } else if (!codec::is_valid_string(user)) {
      warn("this user cannot log in: the name is not UTF-8; save the file as UTF-8");
    } else if (!split_hash(hash)) {
      warn("this user cannot log in: " + why_unusable(hash) + "; set a password with `freshgate passwd`");
    } else if (!hashes.insert_or_assign(std::string(user), hash).second) {
      warn(document::quote(user) + " is also on an earlier line, which is ignored");
    }
  }
  if (hashes.empty()) {
    warnings.push_back(
        document::describe({file.name}, "there are no users; add one with `freshgate passwd`"));
  }
  return hashes;
}

}  // namespace freshgate::policy
