// `freshgate check` and `freshgate explain`.
#include "proxy/cli/offline.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "proxy/config/policy_file.hpp"
#include "util/json.hpp"

namespace freshgate::cli {
namespace {

constexpr int exit_dropped = 1;
constexpr std::size_t largest_payload = std::size_t{256} << 20;

std::string counted(std::size_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) complain("warning: " + warning);
}

std::string summary(const policy::Policy& policy, std::size_t tests) {
  std::size_t observing = 0;
  for (const policy::Rule& rule : policy.rules()) observing += rule.mode == policy::Mode::observe ? 1 : 0;
  return counted(policy.rules().size(), "rule") +
         (observing > 0 ? " (" + std::to_string(observing) + " in observe mode)" : "") + ", " +
         (tests > 0 ? counted(tests, "test") + " passed" : "no tests");
}

config::PolicyFile policy_in(const document::Document& file) {
  const bool is_configuration = config::kind_of(file) == config::FileKind::configuration;
  return is_configuration ? config::policy_of(file) : config::read_policy(file);
}

void require(const net::Result<net::TlsContextPtr>& context, const document::Place& place) {
  if (!context) throw document::Error(place, context.error);
}

// Loads them as a start would, so that a key that does not match is found before the restart.
void check_certificates(const config::Config& config, const std::string& file) {
  for (std::size_t i = 0; i < config.listeners.size(); ++i) {
    const auto& tls = config.listeners[i].tls;
    if (tls) require(net::make_tls_server(*tls), {file, 0, "listeners[" + std::to_string(i) + "].tls"});
  }
  for (std::size_t i = 0; i < config.upstreams.size(); ++i) {
    net::TlsClientOptions tls = config.upstreams[i].tls;
    if (config.upstreams[i].has_device_certificates()) tls.cert = tls.key = "";
    if (tls.ca.empty() && tls.cert.empty()) continue;
    require(net::make_tls_client(tls), {file, 0, "upstreams[" + std::to_string(i) + "].tls"});
  }
  if (config.admin.tls) require(net::make_tls_server(*config.admin.tls), {file, 0, "admin.tls"});
}

}  // namespace

int check(const CheckCommand& command) {
  const document::Document file = document::parse_file(command.file);
  const config::FileKind kind = config::kind_of(file);
  if (kind == config::FileKind::unclear) {
    throw document::Error({file.file},
                          R"(neither a configuration, which has "upstreams", nor a policy, which has "rules")"
                          R"(; for a policy with none, write "rules": [])");
  }
  const config::PolicyFile policy = policy_in(file);
  if (const std::vector<std::string> failures = config::failing_tests(policy); !failures.empty()) {
    warn(policy.loaded.warnings);
    for (const std::string& failure : failures) complain(failure);
    complain(std::to_string(failures.size()) + " of " + counted(policy.loaded.tests.size(), "test") +
             " failed");
    return exit_bad_input;
  }

  std::string found = "valid policy: ";
  if (kind == config::FileKind::policy) {
    warn(policy.loaded.warnings);
  } else {
    const config::Loaded loaded = config::load(file);
    check_certificates(loaded.config, command.file);
    warn(loaded.warnings);
    found = "valid configuration: " + counted(loaded.config.listeners.size(), "listener") + ", " +
            counted(loaded.config.upstreams.size(), "upstream") + ", ";
  }
  print(command.file + ": " + found + summary(*policy.loaded.policy, policy.loaded.tests.size()) + "\n");
  return 0;
}

// The policy's tests are not run: this is the tool for finding out why one fails.
int explain(const ExplainCommand& command, policy::UnixTime now) {
  const document::Document file = document::parse_file(command.policy_file);
  const config::PolicyFile policy = policy_in(file);
  policy::Trial trial = command.trial;
  if (!command.payload_file.empty()) {
    const std::string path = command.payload_file == "-" ? "/dev/stdin" : command.payload_file;
    trial.payload = document::read_file(path, largest_payload);
  }
  const policy::Explanation explanation = policy::explain(*policy.loaded.policy, trial, now);
  print(command.json ? util::json_text(policy::to_json(explanation)) + "\n" : policy::to_text(explanation));
  return explanation.drop ? exit_dropped : 0;
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::runtime_error(std::string("cannot write to standard output: ") + std::strerror(errno));
  }
}

void complain(const std::string& sentence) {
  std::fprintf(stderr, "freshgate: %s\n", sentence.c_str());
}

}  // namespace freshgate::cli
