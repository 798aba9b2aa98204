// Reads the state folder's address and token, and makes one HTTP request at a time.
#include "proxy/cli/remote/client.hpp"

#include <cerrno>

#include <fcntl.h>
#include <unistd.h>

#include "proxy/admin/state_files.hpp"
#include "proxy/cli/remote/json.hpp"
#include "proxy/cli/remote/text.hpp"
#include "proxy/net/http_request.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer.hpp"
#include "util/url.hpp"

namespace freshgate::cli {
namespace {

constexpr const char* packaged_config = "/etc/freshgate/freshgate.json";
constexpr const char* packaged_state_dir = "/var/lib/freshgate";
// Longer than the proxy's own limit, so that its explanation arrives.
constexpr std::chrono::seconds answer_time{35};

enum class Presence : std::uint8_t { running, absent, forbidden };

// Without the lock, the port may be anyone's by now, and must not be sent the token.
Presence presence_in(const std::string& state_dir) {
  const int fd = open((state_dir + admin::address_file).c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return errno == EACCES ? Presence::forbidden : Presence::absent;
  struct flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  const bool held = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(fd);
  return held ? Presence::running : Presence::absent;
}

std::string state_dir_named_in(const std::string& file) {
  const config::Config settings = config::load_settings({.file = file});
  if (!settings.admin.enabled && presence_in(settings.state_dir) == Presence::absent) {
    throw std::runtime_error(file + " switches \"admin\" off, and this command needs it");
  }
  return settings.state_dir;
}

std::string packaged_install() {
  try {
    return state_dir_named_in(packaged_config);
  } catch (const std::runtime_error&) {
    // A broken or unreadable file is just when someone asks the proxy what is going on.
    return packaged_state_dir;
  }
}

std::string choose_state_dir(const RemoteCommand& command) {
  if (!command.state_dir.empty()) return command.state_dir;
  if (!command.config_file.empty()) {
    const bool needs_admin =
        command.name != RemoteCommand::Name::commands && command.name != RemoteCommand::Name::backup;
    return needs_admin ? state_dir_named_in(command.config_file)
                       : config::load_settings({.file = command.config_file}).state_dir;
  }
  std::string own = config::default_state_dir();
  if (presence_in(own) == Presence::running) return own;
  if (access(packaged_config, F_OK) == 0 || errno == EACCES) return packaged_install();
  return presence_in(packaged_state_dir) == Presence::absent ? own : packaged_state_dir;
}

[[noreturn]] void fail_for_permission(const std::string& path) {
  throw std::runtime_error("cannot read " + path + ": permission denied; use sudo, or the proxy's own user");
}

// On the network code that the proxy has anyway: cpp-httplib would add 2 MB to its resident memory.
class Exchange final : private net::StreamHandler {
 public:
  Exchange(const std::string& host, std::uint16_t port, const std::string& request) {
    const net::StreamPtr stream = net::Stream::connect(loop_, {.host = host, .port = port}, *this);
    stream->write(request);
    net::Timer timer(loop_, [this] { on_closed({.text = "no answer in time"}); });
    timer.start(answer_time);
    loop_.run();
    if (!head().header("content-length") ||
        std::to_string(body_.size()) != *head().header("content-length")) {
      throw Unreachable("the proxy at " + net::host_and_port(host, port) + " did not answer: " + ending_);
    }
  }

  const net::HttpMessage& head() const { return parser_.message(); }
  const std::string& body() const { return body_; }

 private:
  void on_data(std::string_view data) override {
    if (parser_.feed(data) == net::HttpParser::Status::complete) body_ += data;
    if (body_.size() > document::max_document_bytes) on_closed({.text = "the answer is too long"});
  }

  void on_closed(const net::CloseReason& reason) override {
    ending_ = reason.text;
    loop_.stop();
  }

  net::Loop loop_;
  net::HttpParser parser_{{}, net::HttpParser::Kind::response};
  std::string body_;
  std::string ending_;
};

}  // namespace

Path Path::device(std::string_view id, std::string_view rest) {
  return Path("devices/" + util::percent_encoded(id).append(rest));
}

Path Path::with(std::string_view name, std::string_view value) const {
  if (value.empty()) return *this;
  return Path(text_ + (text_.find('?') == std::string::npos ? '?' : '&') + std::string(name) + '=' +
              util::percent_encoded(value));
}

Client::Client(const RemoteCommand& command) : state_dir_(choose_state_dir(command)) {}

Client::Proxy Client::find() const {
  const std::string token_path = state_dir_ + admin::token_file;
  const Presence presence = presence_in(state_dir_);
  if (presence == Presence::absent) {
    throw Unreachable("the proxy is not running with the state folder " + state_dir_ +
                      ", or runs without its admin port; --config FILE or --state-dir DIR names another");
  }
  if (presence == Presence::forbidden || (access(token_path.c_str(), R_OK) != 0 && errno == EACCES)) {
    fail_for_permission(token_path);
  }
  const Json address(document::read_file(state_dir_ + admin::address_file));
  std::string token = document::read_file(token_path);
  std::erase_if(token, [](char letter) { return static_cast<unsigned char>(letter) <= ' '; });
  return {address["url"].text(), address["host"].text(), static_cast<std::uint16_t>(address["port"].number()),
          token};
}

std::string Client::ask(const Path& path, std::string_view method) const {
  const Proxy proxy = find();
  const Exchange exchange(proxy.host, proxy.port,
                          std::string(method) + " /api/v1/" + path.text() +
                              " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + proxy.token +
                              "\r\n\r\n");
  if (exchange.head().status == 200) return exchange.body();
  if (exchange.head().status == 401) {
    throw std::runtime_error(state_dir_ + admin::token_file +
                             " has changed since the proxy started; restart it");
  }
  throw std::runtime_error(printable(Json(exchange.body())["error"].text()));
}

bool Client::is_stopped() const {
  return presence_in(state_dir_) == Presence::absent;
}

std::string Client::dashboard_link() const {
  const Proxy proxy = find();
  // A browser keeps what follows # to itself, so the token reaches no log.
  return proxy.url + "/#token=" + util::percent_encoded(proxy.token);
}

}  // namespace freshgate::cli
