// What a stream promises, over each of TCP, TLS, WebSocket and both.
#include <cerrno>

#include <malloc.h>
#include <sys/socket.h>

#include "proxy/net/framing.hpp"
#include "tests/unit/net/certificates.hpp"
#include "tests/unit/net/harness.hpp"

namespace freshgate::net::test {
namespace {

// More than the kernel's buffers take from a peer that does not read.
constexpr std::size_t flood = 3'000'000;

#define TEST_LINK(title) TEST_EACH(Link, title, "tcp", "tls", "ws", "wss")

// Two ends of one connection.
struct Link {
  explicit Link(const std::string& scheme) {
    ListenOptions listen;
    if (scheme.starts_with("ws")) listen.websocket = options.websocket = WebSocketOptions{{"mqtt"}};
    if (scheme == "tls" || scheme == "wss") {
      const Certificates certificates;
      listen.tls = certificates.server();
      options.tls = certificates.client();
    }
    server.emplace(loop, listen);
    options.host = "127.0.0.1";
    options.port = server->listener->port();
    options.timeout = longest_wait;
    client.stream = Stream::connect(loop, options, client);
  }

  Peer& open() {
    run_until(loop, [&] { return client.opened && !server->peers.empty() && server->peers.front().opened; });
    return server->peers.front();
  }

  // Leaves the client with output that neither kernel will take.
  Peer& clog() {
    Peer& far = open();
    far.stream->pause();
    client.stream->write(pattern(flood));
    run_for(loop, 30ms);
    REQUIRE(client.stream->pending() > 0);
    return far;
  }

  Loop loop;
  std::optional<Server> server;
  ConnectOptions options;
  Peer client;
};

}  // namespace

TEST_LINK("bytes cross both ways intact, those written before the stream opened first") {
  client.stream->write("early ");
  Peer& far = open();
  const std::string bulk = pattern(1'000'000);
  client.stream->output() += bulk;
  far.stream->write(bulk);
  CHECK(client.stream->written() == bulk.size() + 6);
  run_until(loop,
            [&] { return far.received.size() >= bulk.size() + 6 && client.received.size() >= bulk.size(); });
  CHECK((far.received == "early " + bulk));
  CHECK((client.received == bulk));
  CHECK(client.stream->written() == bulk.size() + 6);
  CHECK(client.stream->peer() == server->listener->address());
  CHECK(far.stream->peer().host() == "127.0.0.1");
}

TEST_LINK("a paused reader congests the writer, and resuming drains it with nothing lost") {
  Peer& far = clog();
  client.stream->write("tail");
  CHECK(client.stream->congested());
  CHECK(far.received.empty());
  CHECK(client.drained == 0);
  far.stream->resume();
  run_until(loop, [&] { return far.received.size() >= flood + 4; });
  CHECK((far.received == pattern(flood) + "tail"));
  CHECK(client.drained == 1);
  CHECK_FALSE(client.stream->congested());
}

TEST_LINK("congestion that one flush clears still ends with on_drained") {
  open();
  client.stream->set_marks({.low = 2, .high = 10});
  client.stream->write("0123456789");
  CHECK(client.stream->congested());
  run_until(loop, [&] { return client.drained == 1; });
}

TEST_LINK("the hard mark resets the connection") {
  Peer& far = clog();
  client.stream->set_marks({.hard = flood});
  client.stream->write(pattern(flood));
  run_until(loop, [&] { return client.closed && far.closed; });
  CHECK(client.closed->kind == CloseKind::overflow);
  CHECK(far.closed->kind == CloseKind::reset);
}

TEST_LINK("a position is acknowledged only when the peer can read up to it") {
  Peer& far = open();
  Stream& stream = *client.stream;
  far.stream->pause();
  stream.write("first");
  const std::uint64_t first = stream.written();
  CHECK_FALSE(stream.acknowledged(first));
  run_until(loop, [&] { return stream.acknowledged(first); });

  // Small writes, until the kernel holds some that the peer has no room for.
  const std::string piece = pattern(5000);
  while (stream.pending() == 0) {
    stream.write(piece);
    run_for(loop, 0ms);
  }
  CHECK(stream.acknowledged(first));
  CHECK_FALSE(stream.acknowledged(stream.written()));
  CHECK(stream.wire_acknowledged() >= first);
  CHECK(far.stream->has_input());
  CHECK_FALSE(stream.has_input());

  SUBCASE("and all is once the peer reads") {
    const auto before = stream.wire_acknowledged();
    far.stream->resume();
    run_until(loop, [&] { return stream.acknowledged(stream.written()); });
    CHECK(stream.wire_acknowledged() > before);
  }
  SUBCASE("and a reset keeps exactly the rest from it") {
    const std::uint64_t end = stream.written();
    stream.reset();
    far.stream->resume();
    run_until(loop, [&] { return far.closed.has_value(); });
    CHECK(far.closed->kind == CloseKind::reset);
    CHECK(far.received.size() < end - piece.size());
    CHECK(stream.acknowledged(first));
    CHECK_FALSE(stream.acknowledged(far.received.size() + 1));
  }
}

TEST_CASE("checkpoints stay bounded, are never ahead of the wire, and keep up with it") {
  Checkpoints checkpoints;
  std::uint64_t known = 0;
  constexpr std::uint64_t in_flight = 200;
  for (std::uint64_t record = 1; record <= 5000; ++record) {
    checkpoints.add(record * 10, record * 32);
    if (record <= in_flight) continue;
    const std::uint64_t whole = record - in_flight;
    known = std::max(known, checkpoints.acknowledge(whole * 32 + 31));
    REQUIRE(known <= whole * 10);
    REQUIRE(known + in_flight * 10 >= whole * 10);
  }
  CHECK(checkpoints.acknowledge(5000UL * 32) == 50000);
}

TEST_LINK("closing is orderly unless reset_on_close is set") {
  Peer& far = open();
  CloseKind expected = CloseKind::peer_closed;
  client.stream->reset_on_close(true);
  SUBCASE("set") {
    expected = CloseKind::reset;
  }
  SUBCASE("cleared again") {
    client.stream->reset_on_close(false);
  }
  client.stream->close();
  client.stream->close();
  client.stream->write("discarded");
  run_until(loop, [&] { return far.closed.has_value(); });
  CHECK(far.closed->kind == expected);
  CHECK(far.received.empty());
  CHECK(client.stream->pending() == 0);
  CHECK_FALSE(client.closed.has_value());
}

TEST_LINK("finish delivers everything and waits for the peer's close") {
  Peer& far = clog();
  client.stream->pause();
  far.stream->write("reply");
  client.stream->finish(longest_wait);
  run_until(loop, [&] { return client.received == "reply"; });
  CHECK_FALSE(client.closed.has_value());
  far.stream->resume();
  run_until(loop, [&] { return client.closed && far.closed; });
  CHECK((far.received == pattern(flood)));
  CHECK(far.closed->kind == CloseKind::peer_closed);
  CHECK(client.closed->kind == CloseKind::peer_closed);
}

TEST_LINK("finish resets a peer that does not close in time") {
  Peer& far = clog();
  client.stream->finish(20ms);
  run_until(loop, [&] { return client.closed && far.closed; });
  CHECK(client.closed->kind == CloseKind::timeout);
  CHECK(far.closed->kind == CloseKind::reset);
}

TEST_LINK("finish before the stream opens reports later, not from within the call") {
  client.stream->finish(longest_wait);
  CHECK_FALSE(client.closed.has_value());
  run_until(loop, [&] { return client.closed.has_value(); });
  CHECK_FALSE(client.opened);
}

TEST_LINK("the peer's last words are delivered before its reset") {
  Peer& far = open();
  far.stream->write("goodbye");
  client.stream->pause();
  run_until(loop, [&] { return far.stream->acknowledged(7); });
  far.stream->reset();
  client.stream->resume();
  client.stream->write("into the void");
  run_until(loop, [&] { return client.closed.has_value(); });
  CHECK(client.received == "goodbye");
  CHECK(client.closed->kind == CloseKind::reset);
}

TEST_LINK("a stream may be dropped from within each callback") {
  std::function<bool()> due;
  SUBCASE("on_open") {
    due = [&] { return client.opened; };
  }
  SUBCASE("on_drained") {
    due = [&] { return client.drained > 0; };
  }
  SUBCASE("on_data") {
    due = [&] { return !client.received.empty(); };
  }
  SUBCASE("on_closed") {
    due = [&] { return client.closed.has_value(); };
  }
  client.stream->set_marks({.low = 0, .high = 1});
  client.stream->write("x");
  client.after_callback = [&] {
    REQUIRE(client.stream != nullptr);
    if (!due()) return;
    client.stream->write("never sent");
    client.stream.reset();
  };
  run_until(loop, [&] { return !server->peers.empty() && server->peers.front().settled(); });
  Peer& far = server->peers.front();
  far.stream->write("y");
  far.stream->finish(longest_wait);
  run_until(loop, [&] { return client.stream == nullptr && far.closed; });
  CHECK(far.received.size() <= 1);
}

TEST_CASE("a peer that shuts down its side after a request still gets the whole answer") {
  Loop loop;
  Server server(loop);
  RawSocket client;
  client.connect(server.listener->port());
  run_until(loop, [&] { return !server.peers.empty(); });
  Peer& far = server.peers.front();
  far.stream->write(pattern(flood));
  far.stream->finish(longest_wait);
  REQUIRE(shutdown(client.fd, SHUT_WR) == 0);
  run_until(loop, [&] { return client.poll() && far.closed; });
  CHECK(client.error == 0);
  CHECK((client.received == pattern(flood)));
  CHECK(far.closed->kind == CloseKind::peer_closed);
}

// Only glibc's own allocator tells how much is in use.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
TEST_CASE("an idle plain stream holds under 400 bytes, whatever it has sent") {
  constexpr std::size_t how_many = 300;
  Loop loop;
  Server server(loop);
  std::vector<RawSocket> clients(how_many);
  for (const RawSocket& client : clients) client.connect(server.listener->port());
  run_until(loop, [&] { return server.peers.size() == how_many; });
  for (Peer& peer : server.peers) peer.stream->write(pattern(2000));
  run_for(loop, 1ms);
  for (Peer& peer : server.peers) peer.stream.reset();
  const std::size_t before = mallinfo2().uordblks;
  run_for(loop, 2ms);
  const std::size_t each = (before - mallinfo2().uordblks) / how_many;
  CHECK(each > sizeof(Stream));
  CHECK(each < 400);
}

TEST_CASE("an idle TLS client holds no record buffer, even if a ticket came after its last write") {
  const Certificates files;
  const TlsContextPtr server_context = files.server();
  const TlsContextPtr client_context = files.client();
  const auto in_use = [] { return static_cast<long>(mallinfo2().uordblks); };
  TlsSession server(server_context);
  TlsSession client(client_context, "broker.test", 1, nullptr);
  std::string plain;
  std::string up;
  std::string down;
  up.reserve(8192);
  for (int flight = 0; flight < 3; ++flight) {
    up.clear();
    feed(client, down, plain, up);
    down.clear();
    feed(server, up, plain, down);
  }
  REQUIRE(client.status().opened);
  const long idle = in_use();
  client.send("a write frees the buffer in any case", up);
  CHECK(idle - in_use() < 8192);
}
#endif

}  // namespace freshgate::net::test
