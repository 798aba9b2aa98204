// Declares every command and flag. The only file that includes CLI11.
#include "proxy/cli/arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "proxy/cli/values.hpp"
#include "util/document/reader.hpp"

namespace freshgate::cli {
namespace {

using Name = RemoteCommand::Name;
using Reader = std::function<void(const std::string&)>;

constexpr const char* main_footer = R"(Examples:
  freshgate run --upstream mqtts://broker.example --policy policy.json
  freshgate check /etc/freshgate/freshgate.json
  freshgate commands --since 1h

'freshgate COMMAND --help' describes a command. Bad input exits with status 2.)";

constexpr const char* run_footer = R"(Examples:
  freshgate run --config /etc/freshgate/freshgate.json
  freshgate run --upstream mqtt://localhost:1883 --listen mqtt://0.0.0.0:1884 --policy policy.json

SIGHUP reloads the files; SIGTERM stops cleanly.)";

constexpr const char* check_footer = R"(Example:
  freshgate check policy.json

Exits with 0 if the file is valid and its tests pass, else with 2.)";

constexpr const char* explain_footer = R"(Examples:
  freshgate explain --policy policy.json --topic site/7/gate/cmd --payload open --retain
  freshgate explain --policy policy.json --topic site/7/gate/cmd --payload-file cmd.json \
      --now 2025-06-01T12:02:00Z --json

Exits with 0 for deliver, 1 for drop and 2 for bad input.)";

constexpr const char* import_footer = R"(Example:
  freshgate import mosquitto /etc/mosquitto/mosquitto.conf --password-file bridge.password > freshgate.json

Standard error names each line that is not carried over. No password is printed.)";

constexpr const char* passwd_footer = R"(Examples:
  freshgate passwd /etc/freshgate/passwd pump-3
  freshgate passwd /etc/freshgate/passwd pump-3 < pump-3.password

It asks for the password, or reads it from standard input. Mosquitto can use the same file.)";

constexpr const char* drops_footer = R"(Examples:
  freshgate drops --device gate-7 --at 14:02
  freshgate drops --follow --json

A TIME is a span back from now (10m), a local time (14:02, "2025-06-01 14:02"), or RFC 3339.)";

constexpr const char* suggest_footer = R"(Example:
  freshgate suggest > suggested.json

Its rules are guesses, each with its reasons, and it only observes until you change its "mode".)";

constexpr const char* commands_footer = R"(Examples:
  freshgate commands --device gate-7 --at 14:02
  freshgate commands --outcome unanswered --follow

It also works while the proxy is stopped. A TIME is as for 'freshgate drops'.)";

constexpr const char* cancel_footer = R"(Examples:
  freshgate cancel 1042
  freshgate cancel --id order-77

'freshgate commands' shows the numbers. Exits with 2 if it is too late, for any receiver.)";

constexpr const char* backup_footer = R"(Example:
  freshgate backup /mnt/usb/site-7.db

It also works while the proxy is stopped. To restore, stop the proxy and copy the file to freshgate.db in
its state folder. Commands that wait in it are then dropped, since they may have run meanwhile.)";

constexpr const char* fleet_footer = R"(Examples:
  freshgate fleet status --broker mqtts://broker.example --to 'freshgate/+'
  freshgate fleet push policy.json --broker mqtts://broker.example --to 'freshgate/+' \
      --key operations.key --first 3
  freshgate fleet cancel --id order-77 --broker mqtts://broker.example --to freshgate/site-7 \
      --key operations.key

Exits with 1 if a site refuses, is offline or is silent, and with 2 for bad input or no broker.)";

enum class Repeat : std::uint8_t { refused, allowed };

// Shows only the kind of value; the usual form also lists what each flag excludes.
class HelpFormatter : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_positional() || option->get_type_size() == 0 || option->get_expected_max() == 0
               ? ""
               : " " + option->get_type_name();
  }
};

CLI::Option* add_value(CLI::App& app, const std::string& name, const char* type, const char* help,
                       const Reader& read, Repeat repeat = Repeat::refused) {
  const auto read_all = [name, read, repeat](CLI::results_t texts) {
    // CLI11 2.4 takes "{}" for an empty list, and adds a mark.
    if (texts == CLI::results_t{"{}", "%%"}) texts.pop_back();
    if (texts.size() > 1 && repeat == Repeat::refused)
      throw std::invalid_argument(name + " is given more than once");
    try {
      for (const std::string& text : texts) read(text);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(name + ": " + error.what());
    }
    return true;
  };
  return app.add_option(name, CLI::callback_t(read_all), help)->type_name(type)->take_all();
}

// An empty value is usually a shell variable that was not set, and must not pass for an absent flag.
std::string nonempty(const std::string& text) {
  if (text.empty()) throw std::invalid_argument("the value is empty");
  return text;
}

Reader into(std::string& target) {
  return [&target](const std::string& text) { target = nonempty(text); };
}

Reader into(std::vector<std::string>& target) {
  return [&target](const std::string& text) { target.push_back(nonempty(text)); };
}

void add_switch(CLI::App& app, const char* name, bool& target, const char* help) {
  app.add_flag_callback(name, [&target] { target = true; }, help)->disable_flag_override();
}

class Parser {
 public:
  explicit Parser(policy::UnixTime now) : now_(now) {
    app_.footer(main_footer)->require_subcommand(0, 1)->allow_extras();
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.set_help_flag("-h,--help", "Print this help");
    app_.set_version_flag("--version", std::string("freshgate ") + version(), "Print the version");
    declare_run();
    declare_check();
    declare_explain();
    declare_import();
    declare_passwd();
    declare_remote_commands();
    declare_fleet();
  }

  Command parse(const std::vector<std::string>& words) {
    try {
      app_.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::CallForHelp&) {
      return PrintCommand{app_.help()};
    } catch (const CLI::CallForVersion& call) {
      return PrintCommand{std::string(call.what()) + "\n"};
    } catch (const CLI::ArgumentMismatch& error) {
      const std::string said = error.what();
      const std::string name = said.substr(0, said.find_first_of(": "));
      fail(said.ends_with("missing") ? name + " needs a value" : "--" + name + " takes no value");
    } catch (const CLI::ParseError& error) {
      // A misspelt flag is the cause of the required one that is missing.
      refuse_extras();
      fail(error.what());
    }
    refuse_extras();
    if (!chosen_) fail("a command is required");
    return std::move(*chosen_);
  }

 private:
  const CLI::App& current() const {
    const CLI::App* command = &app_;
    while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
    return *command;
  }

  [[noreturn]] void fail(const std::string& problem) const {
    std::string command;
    for (const CLI::App* level = &current(); level != &app_; level = level->get_parent())
      command.insert(0, level->get_name() + " ");
    throw std::invalid_argument(problem + "\nTry 'freshgate " + command + "--help'.");
  }

  void refuse_extras() const {
    std::vector<std::string> extras = app_.remaining(true);
    std::erase(extras, "--");
    if (extras.empty()) return;
    const bool is_flag = extras[0].starts_with('-');
    // Only the first: what follows a wrong flag may be a password.
    const std::string wrong = is_flag ? extras[0].substr(0, extras[0].find('=')) : extras[0];
    if (current().get_name() == "passwd")
      fail("it takes only FILE, USER and --remove; give the password when asked, or on standard input");
    if (!is_flag && current().get_subcommands({}).empty())
      fail("unexpected argument " + document::quote(wrong));

    std::vector<std::string> names;
    if (is_flag) {
      for (const CLI::Option* option : current().get_options()) names.push_back(option->get_name());
    } else {
      for (const CLI::App* command : current().get_subcommands({})) names.push_back(command->get_name());
    }
    const auto nearest = document::nearest_name(wrong, {names.begin(), names.end()});
    if (nearest == wrong) fail(is_flag ? wrong + " goes after the command" : "the command must come first");
    fail((is_flag ? "unknown option " : "unknown command ") + document::quote(wrong) +
         (nearest ? "; did you mean " + document::quote(*nearest) + "?" : ""));
  }

  template <typename Result>
  CLI::App& add_command(const char* name, const char* help, const char* footer, const Result& result) {
    CLI::App* command = app_.add_subcommand(name, help);
    return *command->group("Commands")->footer(footer)->callback([this, &result] { chosen_ = result; });
  }

  void declare_run() {
    CLI::App& run = add_command("run", "Run the proxy", run_footer, source_);
    CLI::Option* file = add_value(run, "--config", "FILE", "The configuration", into(source_.file));
    add_value(run, "--upstream", "URL", "The broker, in place of a file; repeat for failover",
              into(source_.upstream_urls), Repeat::allowed)
        ->excludes(file);
    add_value(run, "--listen", "URL", "Where devices connect (mqtt://0.0.0.0:1883); may be repeated",
              into(source_.listen_urls), Repeat::allowed)
        ->excludes(file);
    add_value(run, "--policy", "FILE", "The policy (none: only a message's own expiry applies)",
              into(source_.policy_file))
        ->excludes(file);
    add_value(run, "--state-dir", "DIR",
              "For queues (/var/lib/freshgate for root, else ~/.local/state/freshgate)",
              into(source_.state_dir));
    add_value(run, "--admin", "HOST:PORT", "The API and dashboard (127.0.0.1:8383), or off",
              into(source_.admin));
    add_value(run, "--log-level", "LEVEL", "debug, info, warn or error (info)", into(source_.log_level));
    add_value(run, "--log-format", "FORMAT", "text or json (text)", into(source_.log_format));
  }

  void declare_check() {
    CLI::App& check = add_command("check", "Validate a configuration or a policy, and run the policy's tests",
                                  check_footer, check_);
    add_value(check, "FILE", "", "A configuration or a policy", into(check_.file))->required();
  }

  void declare_explain() {
    CLI::App& explain =
        add_command("explain", "Give the verdict on one message, and why", explain_footer, explain_);
    policy::Trial& trial = explain_.trial;
    add_value(explain, "--policy", "FILE", "A policy, or a configuration that has one (required)",
              into(explain_.policy_file))
        ->required();
    add_value(explain, "--topic", "TOPIC", "The message's topic (required)", into(trial.topic))->required();
    CLI::Option* payload = add_value(explain, "--payload", "TEXT", "Its payload (empty)",
                                     [&trial](const std::string& text) { trial.payload = text; });
    add_value(explain, "--payload-file", "FILE", "Its payload, byte for byte; - is standard input",
              into(explain_.payload_file))
        ->excludes(payload);
    add_switch(explain, "--retain", trial.retain, "It has the retain flag");
    add_value(explain, "--expiry", "SECONDS", "Its Message Expiry Interval",
              [&trial](const std::string& text) { trial.expiry_s = read_whole_number(text, 0); });
    add_value(
        explain, "--user-property", "K=V", "A user property; may be repeated",
        [&trial](const std::string& text) { trial.user_properties.push_back(read_user_property(text)); },
        Repeat::allowed);
    add_value(explain, "--correlation-data", "TEXT", "Its Correlation Data",
              [&trial](const std::string& text) { trial.correlation_data = text; });
    add_value(explain, "--response-topic", "TOPIC", "Its Response Topic",
              [&trial](const std::string& text) { trial.response_topic = text; });
    add_value(explain, "--client", "ID", "The device it is for",
              [&trial](const std::string& text) { trial.client_id = text; });
    add_value(explain, "--now", "TIME", "When it arrives: RFC 3339 or Unix time (now)",
              [&trial](const std::string& text) { trial.now = policy::read_now(text); });
    add_value(explain, "--waited", "DURATION", "How long it then waits in the gateway, such as 2h",
              [&trial](const std::string& text) { trial.waited = read_duration(text); });
    add_value(explain, "--backlog", "DURATION", "How long it may have waited at the broker, unseen",
              [&trial](const std::string& text) { trial.backlog = read_duration(text); });
    add_value(explain, "--direction", "WAY", "to_device or from_device (to_device)",
              [&trial](const std::string& text) { trial.direction = read_direction(text); });
    add_switch(explain, "--json", explain_.json, "Print JSON");
  }

  void declare_import() {
    CLI::App& command = add_command("import", "Print a configuration for a Mosquitto that has a bridge",
                                    import_footer, import_);
    add_value(command, "KIND", "", "mosquitto", [](const std::string& text) {
      if (text != "mosquitto") throw std::invalid_argument("it must be mosquitto");
    })->required();
    add_value(command, "FILE", "", "Its mosquitto.conf", into(import_.file))->required();
    add_value(command, "--password-file", "FILE", "Write the bridge's password there",
              into(import_.password_file));
    add_value(command, "--policy", "FILE", "Name this policy in the configuration",
              into(import_.policy_file));
    add_value(command, "--connection", "NAME", "Which bridge, if there are several (the first)",
              into(import_.connection));
  }

  void declare_passwd() {
    CLI::App& command =
        add_command("passwd", "Set or remove a user in a site's password file", passwd_footer, passwd_);
    add_value(command, "FILE", "", "The password file; it is made if there is none", into(passwd_.file))
        ->required();
    add_value(command, "USER", "", "A user name", into(passwd_.user))->required();
    add_switch(command, "--remove", passwd_.remove, "Remove the user");
  }

  CLI::App& add_remote(Name name, const char* word, const char* help, const char* footer = "") {
    CLI::App& command = add_command(word, help, footer, remote_);
    command.group("Commands for a running proxy")->preparse_callback([this, name](std::size_t) {
      remote_.name = name;
    });
    add_value(command, "--config", "FILE", "The configuration that the proxy runs with",
              into(remote_.config_file));
    add_value(command, "--state-dir", "DIR", "The proxy's state folder", into(remote_.state_dir));
    add_switch(command, "--json", remote_.json, "Print JSON");
    return command;
  }

  CLI::Option* add_device(CLI::App& command) {
    add_value(command, "--upstream", "NAME", "Which upstream, if the id exists on several",
              into(remote_.upstream));
    add_value(command, "--session", "NUMBER", "Which session, if several have the id", into(remote_.session));
    return add_value(command, "ID", "", "A client id", into(remote_.device));
  }

  void declare_remote_commands() {
    add_remote(Name::status, "status", "Show the uplink, the clock and the totals");
    add_device(add_remote(Name::devices, "devices", "List the devices, or show one"));
    add_device(add_remote(Name::queue, "queue", "List what is waiting for a device"))->required();
    CLI::App& purge = add_remote(Name::purge, "purge", "Drop everything that is waiting for a device");
    add_device(purge)->required();
    add_switch(purge, "--spool", remote_.spool, "Drop what it has left for the broker instead");
    add_value(purge, "--before", "NUMBER", "Only what `queue --json` showed with this next_number",
              into(remote_.before));
    CLI::App& release = add_remote(Name::release, "release",
                                   "Send a spool that is kept apart, under the device's present login");
    add_device(release)->required();
    add_value(release, "--to", "NUMBER", "The session to send it under, if several could",
              into(remote_.heir));
    add_device(add_remote(Name::forget, "forget", "Drop an absent device's queue, spool and login"))
        ->required();
    declare_drops();
    add_remote(Name::topics, "topics", "List the topics that have passed, each with its rule");
    add_remote(Name::suggest, "suggest", "Print a policy for the traffic that has passed", suggest_footer);
    declare_commands();
    declare_cancel();
    CLI::App& backup =
        add_remote(Name::backup, "backup", "Copy the sessions, queues and history to a file", backup_footer);
    add_value(backup, "FILE", "", "A new file, or an earlier backup", into(remote_.backup_file))->required();
    add_remote(Name::reload, "reload", "Read the configuration and the policy again");
    add_remote(Name::dashboard, "dashboard", "Print a link that logs in to the dashboard");
  }

  // At 14:05, "--since 14:00 --until 14:10" does not end yesterday.
  void read_until(const std::string& text) {
    remote_.until = read_past_time(text, now_, now_, Edge::end);
    if (!remote_.since || remote_.until >= remote_.since) return;
    remote_.until = read_past_time(text, now_, *remote_.since + std::chrono::days(1), Edge::end);
    if (remote_.until < remote_.since) throw std::invalid_argument("it is earlier than --since");
  }

  void declare_drops() {
    CLI::App& drops =
        add_remote(Name::drops, "drops", "List dropped messages, with the reasons", drops_footer);
    add_search(drops);
    add_value(drops, "--reason", "REASON", "Only for this reason, such as ttl_exceeded",
              [this](const std::string& text) { remote_.reason = read_drop_reason(text); });
  }

  void declare_commands() {
    CLI::App& commands =
        add_remote(Name::commands, "commands", "Tell what became of each command", commands_footer);
    add_search(commands);
    add_value(commands, "--id", "ID", "Only the command with this id", into(remote_.id));
    add_value(commands, "--outcome", "OUTCOME", "Only with this outcome, such as executed",
              [this](const std::string& text) { remote_.outcome = read_outcome(text); });
  }

  void declare_cancel() {
    CLI::App& cancel =
        add_remote(Name::cancel, "cancel", "Drop one command that is still waiting", cancel_footer);
    CLI::Option* number = add_value(cancel, "NUMBER", "", "Its number", [this](const std::string& text) {
      if (nonempty(text).find_first_not_of("0123456789") != std::string::npos)
        throw std::invalid_argument(document::quote(text) +
                                    " is not a number; for a command's own id, use --id");
      remote_.number = text;
    });
    add_value(cancel, "--id", "ID", "Its id, in place of the number", into(remote_.id))->excludes(number);
    cancel.callback([this] {
      if (remote_.number.empty() && remote_.id.empty()) fail("a NUMBER or --id is required");
      chosen_ = remote_;
    });
  }

  void add_search(CLI::App& command) {
    add_switch(command, "-f,--follow", remote_.follow, "Keep printing new ones");
    add_value(command, "--device", "ID", "Only to or from this client id", into(remote_.device));
    add_value(command, "--topic", "TOPIC", "Only on this topic, or under this filter", into(remote_.topic));
    add_value(command, "--rule", "NAME", "Only under this rule", into(remote_.rule));
    add_value(command, "--since", "TIME", "From this time",
              [this](const std::string& text) { remote_.since = read_past_time(text, now_); });
    add_value(command, "--until", "TIME", "Up to this time; 14:02 includes that minute",
              [this](const std::string& text) { read_until(text); });
    const auto around = [this](const std::string& text) {
      constexpr std::chrono::minutes margin{5};
      // The operator's watch may be ahead of the gateway's clock.
      const policy::UnixTime time = read_past_time(text, now_, now_ + margin);
      remote_.since = time - margin;
      remote_.until = time + margin;
    };
    add_value(command, "--at", "TIME", "Within five minutes of this time", around)
        ->excludes("--since", "--until");
    add_value(command, "--limit", "COUNT", "At most this many",
              [this](const std::string& text) { remote_.limit = read_whole_number(text, 1); });
  }

  CLI::App& add_fleet_command(CLI::App& fleet, FleetCommand::Name name, const char* word, const char* help) {
    CLI::App& command = *fleet.add_subcommand(word, help)->group("Commands")->callback([this, name] {
      fleet_.name = name;
      chosen_ = fleet_;
    });
    BrokerLogin& broker = fleet_.broker;
    add_value(command, "--broker", "URL", "The broker that the gateways use (required)",
              [&broker](const std::string& text) { broker.url = config::parse_broker_url(text); })
        ->required();
    add_value(
        command, "--to", "TOPIC", "A control topic, with + for any level; may be repeated (required)",
        [this](const std::string& text) { fleet_.to.push_back(read_control_filter(nonempty(text))); },
        Repeat::allowed)
        ->required();
    CLI::Option* user = add_value(command, "--username", "NAME", "For the broker", into(broker.user_name));
    add_value(command, "--password-file", "FILE", "Holds that user's password", into(broker.password_file))
        ->needs(user);
    add_value(command, "--client-id", "ID", "For the broker (a random one)", into(broker.client_id));
    add_value(command, "--ca", "FILE", "Who vouches for the broker (the system's store)",
              into(broker.tls.ca));
    add_value(command, "--cert", "FILE", "A client certificate", into(broker.tls.cert));
    add_value(command, "--cert-key", "FILE", "That certificate's key", into(broker.tls.key));
    add_value(command, "--alpn", "NAME", "A protocol to offer in TLS; may be repeated", into(broker.tls.alpn),
              Repeat::allowed);
    add_value(command, "--server-name", "NAME", "To send and verify in place of the host",
              into(broker.tls.server_name));
    add_value(command, "--timeout", "SPAN", "How long to wait for the broker, and for answers (30s)",
              [this](const std::string& text) { fleet_.timeout = read_span(text); });
    add_switch(command, "--json", fleet_.json, "Print JSON");
    if (name == FleetCommand::Name::status) return command;
    add_value(command, "--key", "FILE", "The Ed25519 private key that signs (required)",
              into(fleet_.key_file))
        ->required();
    add_value(command, "--valid-for", "SPAN",
              name == FleetCommand::Name::push ? "Refuse it if it arrives later (until a newer one)"
                                               : "Refuse it if it arrives later (5m)",
              [this](const std::string& text) { fleet_.valid_for = read_span(text); });
    return command;
  }

  void declare_fleet() {
    using enum FleetCommand::Name;
    CLI::App& fleet =
        *app_.add_subcommand("fleet", "Show many gateways, push a policy to them, or cancel a command");
    fleet.group("Commands that go through the broker")->footer(fleet_footer)->require_subcommand(0, 1);
    CLI::App& showing = add_fleet_command(fleet, status, "status", "Show one row for each site");
    add_switch(showing, "--prometheus", fleet_.prometheus,
               "Print Prometheus text, and exit with 0 whatever it says");
    showing.get_option("--prometheus")->excludes("--json");

    CLI::App& pushing = add_fleet_command(fleet, push, "push", "Replace the policy");
    add_value(pushing, "POLICY", "", "Its file", into(fleet_.policy_file))->required();
    CLI::Option* first =
        add_value(pushing, "--first", "COUNT", "Try so many sites first, and stop if one fails",
                  [this](const std::string& text) { fleet_.first = read_whole_number(text, 1); });
    add_value(pushing, "--pause", "SPAN", "Watch those for so long before going on",
              [this](const std::string& text) { fleet_.pause = read_span(text); })
        ->needs(first);

    CLI::App& cancelling = add_fleet_command(fleet, cancel, "cancel", "Drop a command that is still waiting");
    add_value(cancelling, "--id", "ID", "The command's id (required)", into(fleet_.id))->required();
  }

  policy::UnixTime now_;
  CLI::App app_{"An MQTT proxy for edge gateways that never lets a stale command through.", "freshgate"};
  config::Source source_;
  CheckCommand check_;
  ExplainCommand explain_;
  ImportCommand import_;
  PasswdCommand passwd_;
  RemoteCommand remote_;
  FleetCommand fleet_;
  std::optional<Command> chosen_;
};

}  // namespace

Command parse_arguments(int argc, const char* const* argv, policy::UnixTime now) {
  std::vector<std::string> words;
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    // CLI11 would take the next word as the value of "--payload=".
    const bool has_empty_value = word.starts_with("--") && word.find('=') == word.size() - 1;
    words.emplace_back(word.substr(0, word.size() - (has_empty_value ? 1 : 0)));
    if (has_empty_value) words.emplace_back();
  }
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  return Parser(now).parse(words);
}

}  // namespace freshgate::cli
