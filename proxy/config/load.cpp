// Joins the steps: parse, apply flags, review, load the policy.
#include "proxy/config/load.hpp"

#include <algorithm>
#include <stdexcept>

#include "policy/lives.hpp"
#include "proxy/config/control.hpp"
#include "proxy/config/parse.hpp"
#include "proxy/config/policy_file.hpp"
#include "proxy/config/review.hpp"
#include "proxy/config/site.hpp"
#include "util/document/reader.hpp"
#include "util/document/text.hpp"
#include "util/document/units.hpp"

namespace freshgate::config {
namespace {

using document::Document;
using document::Error;
using document::Node;
using document::Place;

template <typename Result>
Result parse_flag(const char* flag, const std::string& text, Result (*parse)(std::string_view)) {
  try {
    return parse(text);
  } catch (const std::invalid_argument& error) {
    throw Error({.path = flag}, error.what());
  }
}

// Reads a flag as the key it stands for would be read.
template <typename Result>
Result read_flag(const char* flag, const std::string& text, Result (*read)(const Node&)) {
  const Document value{.file = flag, .root = {.type = document::Type::string, .text = text}};
  return read(Node(value));
}

void apply_overrides(const Source& source, Config& config) {
  if (!source.state_dir.empty()) config.state_dir = absolute_path(source.state_dir);
  if (source.admin == "off") {
    config.admin.enabled = false;
  } else if (!source.admin.empty()) {
    config.admin.listen = parse_flag("--admin", source.admin, parse_endpoint);
    config.admin.enabled = config.admin.listen_given = true;
  }
  if (!source.log_level.empty())
    config.log.level = read_flag("--log-level", source.log_level, read_log_level);
  if (!source.log_format.empty())
    config.log.format = read_flag("--log-format", source.log_format, read_log_format);
}

Config settings_from_flags(const Source& source) {
  if (source.upstream_urls.empty()) throw Error({}, "give --config FILE or --upstream URL");
  Config config{.upstreams = {Upstream{}}, .state_dir = default_state_dir()};
  for (const std::string& url : source.upstream_urls) {
    config.upstreams[0].urls.push_back(parse_flag("--upstream", url, parse_broker_url));
  }
  for (const std::string& url : source.listen_urls) {
    config.listeners.push_back({.url = parse_flag("--listen", url, parse_listener_url)});
  }
  if (config.listeners.empty()) config.listeners.emplace_back();
  apply_overrides(source, config);
  return config;
}

Config settings_from_file(const Document& file, const Source& source) {
  if (kind_of(file) == FileKind::policy) {
    throw Error({file.file}, R"(this is a policy, not a configuration; name it under "policy" in one)");
  }
  Config config = parse_config(Node(file).object(top_level_keys()), folder_of(file.file));
  apply_overrides(source, config);
  return config;
}

// The line of the value at `path`, or of the nearest one around it that was written.
int line_of(const document::Value& value, const std::string& value_path, const std::string& path) {
  for (std::size_t index = 0; index < value.children.size(); ++index) {
    const std::string inner = document::child_path(value_path, value.type, value.children[index], index);
    if (path == inner || path.starts_with(inner + ".") || path.starts_with(inner + "[")) {
      return line_of(value.children[index], inner, path);
    }
  }
  return value.line;
}

// `file` is null when there are only flags.
Place place_of(const Finding& finding, const Document* file, const Source& source) {
  if (finding.path == "admin.listen" && !source.admin.empty()) return {.path = "--admin"};
  if (file != nullptr) return {file->file, line_of(file->root, "", finding.path), finding.path};
  return {.path = finding.path.starts_with("listeners") ? "--listen" : "--upstream"};
}

std::vector<std::string> warnings_or_throw(const Config& config, const Document* file, const Source& source) {
  std::vector<std::string> warnings;
  for (const auto check : {review, review_site, review_control, review_files}) {
    for (const Finding& finding : check(config)) {
      if (finding.is_error) throw Error(place_of(finding, file, source), finding.problem);
      warnings.push_back(document::describe(place_of(finding, file, source), finding.problem));
    }
  }
  return warnings;
}

void adopt_policy(PolicyFile file, Loaded& loaded) {
  if (const std::vector<std::string> failures = failing_tests(file); !failures.empty()) {
    const std::string count = " (" + std::to_string(failures.size()) + " tests fail)";
    throw Error({}, failures[0] + (failures.size() > 1 ? count : ""));
  }
  loaded.policy = file.loaded.policy;
  loaded.policy_text = std::move(file.text);
  loaded.policy_path = std::move(file.path);
  loaded.policy_includes = file.loaded.includes_fingerprint;
  loaded.policy_tests = file.loaded.tests.size();
  loaded.warnings.insert(loaded.warnings.end(), file.loaded.warnings.begin(), file.loaded.warnings.end());

  const auto life = policy::shortest_undated_life(*loaded.policy, false);
  for (const Upstream& upstream : loaded.config.upstreams) {
    if (!upstream.probe_interval) continue;
    const Duration used = policy::probe_interval(life, upstream.probe_interval).value();
    if (used == *upstream.probe_interval) continue;
    loaded.warnings.push_back("the probe_interval of the upstream " + document::quote(upstream.name) +
                              " is " + document::format_duration(*upstream.probe_interval) +
                              ", so a stall could outlast a command's life of " +
                              document::format_duration(*life) + " unseen; " +
                              document::format_duration(used) + " is used while commands depend on probes");
  }
}

Loaded load_file(const Document& file, const Source& source) {
  Loaded loaded{.config = settings_from_file(file, source)};
  loaded.warnings = warnings_or_throw(loaded.config, &file, source);
  for (Upstream& upstream : loaded.config.upstreams) {
    std::optional<Login>& login = upstream.login;
    if (login && !login->password_file.empty()) login->password = load_password(login->password_file);
  }
  if (loaded.config.access) loaded.access = load_access(*loaded.config.access, loaded.warnings);
  adopt_policy(policy_of(file), loaded);
  load_control(loaded);
  return loaded;
}

}  // namespace

Loaded load(const Source& source) {
  if (!source.file.empty()) return load_file(document::parse_file(source.file), source);
  Loaded loaded{.config = settings_from_flags(source)};
  loaded.warnings = warnings_or_throw(loaded.config, nullptr, source);
  adopt_policy(
      source.policy_file.empty() ? PolicyFile{} : read_policy(document::parse_file(source.policy_file)),
      loaded);
  return loaded;
}

Loaded load(const Document& configuration) {
  return load_file(configuration, {});
}

Config load_settings(const Source& source) {
  if (source.file.empty()) return settings_from_flags(source);
  return settings_from_file(document::parse_file(source.file), source);
}

}  // namespace freshgate::config
