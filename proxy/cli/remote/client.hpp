// Finds the running proxy through its state folder, and asks its API.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "proxy/cli/cli.hpp"

namespace freshgate::cli {

// The proxy is not running, or did not answer.
class Unreachable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A path below /api/v1/ with its query.
class Path {
 public:
  explicit Path(std::string text) : text_(std::move(text)) {}
  static Path device(std::string_view id, std::string_view rest = {});

  // Empty text leaves the parameter out.
  Path with(std::string_view name, std::string_view value) const;
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Everything here throws std::runtime_error with a sentence.
class Client {
 public:
  explicit Client(const RemoteCommand& command);

  // The body of a successful answer.
  std::string ask(const Path& path, std::string_view method = "GET") const;
  std::string dashboard_link() const;
  const std::string& state_dir() const { return state_dir_; }
  // Or it runs without its admin port.
  bool is_stopped() const;

 private:
  struct Proxy {
    std::string url;
    std::string host;
    std::uint16_t port = 0;
    std::string token;
  };
  // Anew each time: the proxy may have been restarted on another port.
  Proxy find() const;

  std::string state_dir_;
};

}  // namespace freshgate::cli
