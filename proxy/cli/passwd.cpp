// Asks for the password, and replaces the file in one step. A password is never an argument, which other
// users could see.
#include "proxy/cli/passwd.hpp"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>

#include <dirent.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include "codec/topic.hpp"
#include "policy/access/password_file.hpp"
#include "proxy/admin/files.hpp"
#include "proxy/cli/offline.hpp"
#include "proxy/config/mosquitto_hash.hpp"
#include "proxy/config/parse.hpp"
#include "proxy/config/site.hpp"
#include "util/document/text.hpp"
#include "util/text.hpp"

namespace freshgate::cli {
namespace {

void check_user_name(const std::string& user) {
  const bool has_control =
      std::ranges::any_of(user, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; });
  if (has_control || !codec::is_valid_string(user) || user.find(':') != std::string::npos ||
      user.starts_with('#') || util::trimmed(user) != user) {
    throw std::invalid_argument(
        "a user name is UTF-8 without a colon or control characters, a # at its start, or spaces at its "
        "ends");
  }
}

std::string ask_for_password() {
  constexpr int longest = 1023;  // that OpenSSL reads
  std::string typed(longest + 1, '\0');
  if (EVP_read_pw_string(typed.data(), longest, "Password: ", 1) != 0)
    throw std::runtime_error("the same password was not typed twice; nothing has changed");
  typed.resize(typed.find('\0'));
  return typed;
}

std::string read_password() {
  std::string password;
  if (isatty(STDIN_FILENO) == 1) {
    password = ask_for_password();
  } else {
    // Two more for the end of the line, and one to see that it is too long.
    password.resize(codec::max_string_size + 3);
    password.resize(std::fread(password.data(), 1, password.size(), stdin));
    password = document::to_utf8(password, "standard input");
    password.erase(password.find_last_not_of("\r\n") + 1);
  }
  if (password.empty()) throw std::invalid_argument("the password is empty");
  if (password.size() > codec::max_string_size || password.find_first_of("\r\n") != std::string::npos)
    throw std::invalid_argument(
        "standard input must hold only the password, on one line of at most 65535 bytes");
  return password;
}

struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};

// Or of two commands at once, one's change would be lost. The file itself is replaced, and cannot hold a
// lock.
std::unique_ptr<DIR, CloseFolder> lock_folder_of(const std::string& file) {
  std::unique_ptr<DIR, CloseFolder> folder(
      opendir(config::folder_of(std::filesystem::weakly_canonical(file).string()).c_str()));
  if (folder) flock(dirfd(folder.get()), LOCK_EX);
  return folder;
}

}  // namespace

std::string with_password(const policy::TextFile& file, const std::string& user,
                          const std::optional<std::string>& hash) {
  const std::string& old = file.text;
  std::string text;
  std::size_t copied = 0;
  bool found = false;
  bool has_hashes = false;
  const std::vector<policy::Line> lines = policy::lines_of(file);
  for (const policy::Line& line : lines) {
    has_hashes |= line.text.find(":$") != std::string_view::npos;
    if (policy::user_of(line) != user) continue;
    const auto start = static_cast<std::size_t>(line.text.data() - old.data());
    text.append(old, copied, start - copied);
    copied = start + line.text.size();
    if (hash && !found) {
      text += user + ":" + *hash;
    } else {
      for (bool ended = false; copied < old.size() && !ended; ++copied)
        ended = document::ends_line(old, copied);
    }
    found = true;
  }
  text.append(old, copied);
  if (found) return text;
  if (!hash) throw document::Error({file.name}, "there is no user " + document::quote(user));
  const auto is_entry = [](const policy::Line& line) {
    return !policy::user_of(line).empty() && line.text.find_first_of(" \t\"") > line.text.find(':');
  };
  if (!has_hashes && !std::ranges::all_of(lines, is_entry))
    throw document::Error({file.name}, "this is not a password file, whose lines are USER:HASH");
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return text + user + ":" + *hash + "\n";
}

int passwd(const PasswdCommand& command) {
  check_user_name(command.user);
  if (const auto obstacle = admin::why_not_replaceable(command.file)) throw std::runtime_error(*obstacle);
  std::optional<std::string> hash;
  if (!command.remove) {
    hash = config::make_mosquitto_hash(read_password());
    if (hash->empty()) throw std::runtime_error("OpenSSL cannot make a hash on this machine");
  }
  const auto lock = lock_folder_of(command.file);
  const bool is_new = hash && !std::filesystem::exists(command.file);
  const policy::TextFile file =
      is_new ? policy::TextFile{command.file, ""} : config::read_text_file(command.file);
  admin::replace_file(command.file, with_password(file, command.user, hash));
  print(command.file + ": " + (hash ? "set the password of " : "removed ") + document::quote(command.user) +
        (is_new ? "; the file is new, and only you can read it\n" : "; `freshgate reload` applies it\n"));
  return 0;
}

}  // namespace freshgate::cli
