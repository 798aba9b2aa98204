// What the networking tests share: a loop that runs until a condition holds, recording peers, and raw
// sockets.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include <doctest/doctest.h>

#include "proxy/net/listener.hpp"
#include "proxy/net/tls_session.hpp"

namespace freshgate::net::test {

using namespace std::chrono_literals;

// Longer than any test needs, even on a loaded machine.
inline constexpr Millis longest_wait = 60s;

// Fails the test if the condition does not come to hold.
void run_until(Loop& loop, const std::function<bool()>& condition);
void run_for(Loop& loop, Millis duration);

// Gives a TLS session input as a stream would, but on this thread.
void feed(TlsSession& session, std::string_view input, std::string& plain, std::string& wire);

// Bytes in which any loss, repetition or reordering shows.
std::string pattern(std::size_t size);

#define CHECK_MENTIONS(text, part) CHECK_MESSAGE((text).find(part) != std::string::npos, (text))

// A test whose body is a member of `Fixture`, and runs on a fresh one for each name. SUBCASEs multiply with
// those.
#define TEST_EACH(Fixture, title, ...) TEST_EACH_AS(DOCTEST_ANONYMOUS(Each), Fixture, title, __VA_ARGS__)
#define TEST_EACH_AS(Name, Fixture, title, ...)                    \
  namespace {                                                      \
  struct Name : Fixture { /* NOLINT(bugprone-macro-parentheses) */ \
    using Fixture::Fixture;                                        \
    void run();                                                    \
  };                                                               \
  }                                                                \
  TEST_CASE(title) {                                               \
    for (const char* variant : {__VA_ARGS__}) {                    \
      SUBCASE(variant) {                                           \
        Name(std::string(variant)).run();                          \
      }                                                            \
    }                                                              \
  }                                                                \
  void Name::run()

struct Peer final : StreamHandler {
  void on_open() override;
  void on_data(std::string_view data) override;
  void on_drained() override;
  void on_closed(const CloseReason& reason) override;
  bool settled() const { return opened || closed; }

  StreamPtr stream;
  bool opened = false;
  std::string received;
  int drained = 0;
  std::optional<CloseReason> closed;
  std::function<void()> after_callback;
};

// A listener on a free loopback port that keeps what it accepts.
struct Server {
  explicit Server(Loop& loop, ListenOptions options = {});
  ConnectOptions target() const {
    return {.host = "127.0.0.1", .port = listener->port(), .timeout = longest_wait};
  }

  std::unique_ptr<Listener> listener;
  std::list<Peer> peers;
  std::vector<std::string> refusals;
};

// A socket driven by the test itself. Only connecting and sending block.
class RawSocket {
 public:
  RawSocket();
  ~RawSocket() { close(); }
  RawSocket(const RawSocket&) = delete;
  RawSocket& operator=(const RawSocket&) = delete;

  void connect(std::uint16_t port) const;
  // Returns the port.
  std::uint16_t bind(const std::string& host, std::uint16_t port) const;
  void send(std::string_view bytes) const;
  // Adds what has arrived to `received`, and tells whether the connection has ended.
  bool poll();
  void close();

  int fd;
  std::string received;
  int error = 0;
  bool ended = false;
};

// A loopback port that answers no SYN, because its backlog is full.
struct DeadPort {
  explicit DeadPort(const std::string& host, std::uint16_t wanted = 0);

  RawSocket listener;
  RawSocket filler;
  std::uint16_t port;
};

}  // namespace freshgate::net::test
