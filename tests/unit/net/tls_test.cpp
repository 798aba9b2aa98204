// TLS: what is verified, what each failure says, and what is resumed.
#include <future>

#include "proxy/net/resolver.hpp"
#include "proxy/net/socket.hpp"
#include "proxy/net/tls_round.hpp"
#include "proxy/net/worker.hpp"
#include "tests/unit/net/certificates.hpp"
#include "tests/unit/net/harness.hpp"

namespace freshgate::net::test {
namespace {

#define TEST_TLS(title) TEST_EACH(Site, title, "1.2", "1.3")

struct Site {
  explicit Site(const std::string& name) : version(name == "1.2" ? TLS1_2_VERSION : TLS1_3_VERSION) {
    loop.resolver().set_lookup(
        [](const std::string&) { return Answer{.value = {*Address::parse("127.0.0.1")}}; });
    options.tls = files.client();
    serve(files.server());
  }

  void serve(const TlsContextPtr& context) const {
    SSL_CTX_set_max_proto_version(context->ssl.get(), version);
    server.listener->set_tls(context);
  }

  void present(const std::string& name) {
    options.cert = files.cert(name);
    options.key = files.key(name);
  }

  // Whether a new connection carries bytes both ways.
  bool works() {
    const std::size_t earlier = server.peers.size();
    client = &clients.emplace_back();
    client->stream = Stream::connect(loop, options, *client);
    client->stream->write("ping");
    run_until(loop, [&] { return server.peers.size() > earlier; });
    far = &server.peers.back();
    far->stream->write("pong");
    run_until(loop, [&] {
      return (client->closed && far->closed) || (client->received + far->received == "pongping");
    });
    return !client->closed;
  }

  void refused_by(Peer* Site::* side, const char* words) {
    REQUIRE_FALSE(works());
    const Peer& judge = *(this->*side);
    CHECK(judge.closed->kind == CloseKind::tls);
    CHECK_MENTIONS(judge.closed->text, words);
    CHECK_FALSE(judge.opened);
    CHECK(far->received.empty());
  }

  Certificates files;
  Loop loop;
  Server server{loop};
  ConnectOptions options = server.target();
  int version;
  std::list<Peer> clients;
  Peer* client = nullptr;
  Peer* far = nullptr;
};

}  // namespace

TEST_TLS("a client verifies the server's name or address") {
  CHECK(works());
  CHECK(client->stream->peer_certificate()->common_name == "server");
  CHECK_FALSE(far->stream->peer_certificate().has_value());
  for (const char* host : {"broker.test", "BROKER.test."}) {
    options.host = host;
    CHECK(works());
  }
  options.host = "other.test";
  refused_by(&Site::client, "not for the name other.test");
  for (const char* host : {".test", "."}) {
    options.host = host;
    refused_by(&Site::client, "cannot verify");
  }
  options.tls = files.client({.server_name = "broker.test"});
  CHECK(works());

  files.issue("named", {.alt_names = "DNS:broker.test"});
  serve(files.server("named"));
  options = server.target();
  options.tls = files.client();
  refused_by(&Site::client, "not for the name 127.0.0.1");
}

TEST_TLS("a client refuses a bad server certificate and says why") {
  files.issue("stranger", {.issuer = "stranger", .authority = true});
  const std::vector<std::pair<CertificateSpec, const char*>> rows = {
      {{.from_days = -9, .until_days = -1}, "has expired"},
      {{.from_days = 1}, "is probably behind"},
      {{.issuer = "stranger"}, "unknown CA"},
      {{.issuer = "bad"}, "unknown CA"},

  };
  for (const auto& row : rows) {
    files.issue("bad", row.first);
    serve(files.server("bad"));
    refused_by(&Site::client, row.second);
  }
  serve(files.server());
  options.tls = make_tls_client({}).value;
  refused_by(&Site::client, "unknown CA");
}

TEST_TLS("a client sends SNI for a name only, and ALPN") {
  struct Seen {
    std::string name;
    std::string protocols;
  } seen;
  const TlsContextPtr context = files.server();
  SSL_CTX_set_alpn_select_cb(
      context->ssl.get(),
      [](SSL* ssl, const unsigned char**, unsigned char*, const unsigned char* list, unsigned size,
         void* out) {
        const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
        *static_cast<Seen*>(out) = {name != nullptr ? name : "none", std::string(list, list + size)};
        return SSL_TLSEXT_ERR_NOACK;
      },
      &seen);
  serve(context);
  options.tls = files.client({.alpn = {"mqtt", "x"}});
  CHECK(works());
  CHECK(seen.name == "none");
  CHECK(seen.protocols == "\4mqtt\1x");
  options.host = "broker.test";
  CHECK(works());
  CHECK(seen.name == "broker.test");
}

TEST_TLS("client_ca demands a valid certificate, and the server learns its names") {
  serve(files.server("server", "ca"));
  refused_by(&Site::far, "sent no certificate");
  CHECK_MENTIONS(client->closed->text, "client certificate");

  options.tls = files.client({.cert = files.cert("device"), .key = files.key("device")});
  REQUIRE(works());
  const PeerCertificate seen = *far->stream->peer_certificate();
  CHECK(seen.issuer == "CN=ca");
  CHECK(seen.subject == "CN=device");
  CHECK(seen.common_name == "device");
  CHECK(seen.alt_names == std::vector<std::string>{"gate-7.site", "urn:gate:7", "gate@site.test", "::1"});

  files.issue("stranger", {.issuer = "stranger"});
  present("stranger");
  refused_by(&Site::far, "add that CA to client_ca");
  CHECK_FALSE(far->stream->peer_certificate().has_value());
  files.issue("old", {.from_days = -9, .until_days = -1});
  present("old");
  refused_by(&Site::far, "has expired");
  CHECK_MENTIONS(client->closed->text, "has expired");
}

TEST_TLS("a new context revokes newcomers and drops nobody") {
  files.issue("neighbour");
  serve(files.server("server", "ca"));
  present("device");
  REQUIRE(works());
  Peer& earlier = *client;
  Peer& earlier_far = *far;

  serve(files.server("server", "ca", files.revoke("ca", {"device"})));
  refused_by(&Site::far, "is revoked");
  CHECK_MENTIONS(client->closed->text, "is revoked");
  present("neighbour");
  CHECK(works());
  earlier.stream->write("!");
  run_until(loop, [&] { return earlier_far.received == "ping!"; });
}

TEST_TLS("revocation lists and intermediate CAs") {
  files.issue("branch", {.authority = true});
  files.issue("leaf", {.issuer = "branch"});
  present("leaf");
  SUBCASE("the issuer's list is enough, until the root revokes the issuer") {
    serve(files.server("server", "ca", files.revoke("branch", {})));
    CHECK(works());
    serve(files.server("server", "ca", files.revoke("ca", {"branch"})));
    refused_by(&Site::far, "is revoked");
  }
  SUBCASE("the issuer's list is missing") {
    serve(files.server("server", "ca", files.revoke("ca", {})));
    refused_by(&Site::far, "no revocation list");
  }
  SUBCASE("the list has expired") {
    serve(files.server("server", "ca", files.revoke("branch", {}, -1)));
    refused_by(&Site::far, "list in crl has expired");
  }
  SUBCASE("an intermediate alone is trusted, for its own certificates only") {
    serve(files.server("server", "branch", files.revoke("branch", {})));
    CHECK(works());
    present("device");
    refused_by(&Site::far, "unknown CA");
  }
}

TEST_TLS("sessions are resumed, never across client certificates") {
  // Like a broker, and unlike a listener here, this server resumes the sessions of clients with certificates.
  const TlsContextPtr broker = files.server("server", "ca");
  SSL_CTX_clear_options(broker->ssl.get(), SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(broker->ssl.get(), 1);
  const unsigned char id = 1;
  SSL_CTX_set_session_id_context(broker->ssl.get(), &id, 1);
  serve(broker);
  files.issue("neighbour");
  const auto connect_as = [&](const std::string& name, bool resumed) {
    present(name);
    REQUIRE(works());
    CHECK(client->stream->tls_resumed() == resumed);
    CHECK(far->stream->peer_certificate()->common_name == name);
    client->stream->reset();
  };
  connect_as("device", false);
  connect_as("neighbour", false);
  connect_as("device", true);
  connect_as("device", true);
  connect_as("neighbour", true);
  files.issue("device");  // a new certificate at the same path
  connect_as("device", false);
  options.cert = options.key = "";
  refused_by(&Site::far, "sent no certificate");
}

TEST_TLS("plain text on either side is named") {
  SUBCASE("client") {
    options.tls = nullptr;
    refused_by(&Site::far, "speaks plain text");
  }
  SUBCASE("server") {
    server.listener->set_tls(nullptr);
    REQUIRE_FALSE(works());
    CHECK_MENTIONS(client->closed->text, "speaks plain text");
  }
}

TEST_TLS("slow handshakes hold up no open stream, and their streams may end meanwhile") {
  REQUIRE(works());
  std::promise<void> go_on;
  REQUIRE(loop.handshaker().submit([turn = go_on.get_future().share()] { turn.wait(); }, [] {}));
  Peer cancelled;
  cancelled.stream = Stream::connect(loop, options, cancelled);
  run_until(loop, [&] { return server.peers.size() == 2; });
  RawSocket rude;
  rude.connect(server.listener->port());
  rude.send("GET /");
  run_until(loop, [&] { return loop.handshaker().unfinished() == 3; });
  Peer& greeted = server.peers.back();
  cancelled.stream.reset();
  set_reset_on_close(rude.fd, true);
  rude.close();

  client->stream->write("!");
  run_until(loop, [&] { return far->received == "ping!"; });
  CHECK_FALSE(greeted.closed);
  go_on.set_value();
  run_until(loop, [&] { return greeted.closed.has_value(); });
  CHECK_MENTIONS(greeted.closed->text, "speaks plain text");
  CHECK(works());
  CHECK_FALSE(cancelled.settled());
}

TEST_CASE("a handshake that this side begins goes ahead of those that others have asked for") {
  const Certificates files;
  Loop loop;
  std::promise<void> go_on;
  REQUIRE(loop.handshaker().submit([turn = go_on.get_future().share()] { turn.wait(); }, [] {},
                                   Worker::Kind::continuing));
  std::string order;
  const auto device = TlsRound::start(loop, std::make_shared<TlsSession>(files.server()), "\x16",
                                      [&] { order += " device"; });
  const auto uplink =
      TlsRound::start(loop, std::make_shared<TlsSession>(files.client(), "broker.test", 1, nullptr), {},
                      [&] { order += " uplink"; });
  go_on.set_value();
  run_until(loop, [&] { return loop.handshaker().unfinished() == 0; });
  CHECK(order == " uplink device");
}

TEST_CASE("a handshake and its records may be cut at any byte, and a forged record ends the session") {
  const Certificates files;
  TlsSession server(files.server());
  TlsSession client(files.client(), "broker.test", 1, nullptr);
  std::string up;
  std::string down;
  std::string plain;
  const auto trickle = [&](std::string& wire, TlsSession& to, std::string& answer) {
    for (const char& byte : wire) feed(to, {&byte, 1}, plain, answer);
    wire.clear();
  };
  feed(client, {}, plain, up);
  for (int flight = 0; flight < 2; ++flight) {
    trickle(up, server, down);
    trickle(down, client, up);
  }
  REQUIRE(server.status().opened);
  server.send(pattern(20'000), down);
  trickle(down, client, up);
  CHECK((plain == pattern(20'000)));

  server.send("more", down);
  down.back() ^= 1;
  trickle(down, client, up);
  CHECK(plain.size() == 20'000);
  CHECK_MENTIONS(client.status().failure, "TLS failed");
}

TEST_CASE("files that cannot be used are named, with the cause") {
  Certificates files;
  const std::string cert = files.cert("server");
  const std::string key = files.key("server");
  const std::string damaged =
      files.write("damaged", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
  const std::vector<std::pair<TlsServerOptions, std::string>> rows = {
      {{cert, ""}, "must both be set"},
      {{files.cert("none"), key}, "none.crt: No such file"},
      {{key, key}, "server.key holds no certificate"},
      {{cert, cert}, "server.crt holds no private key"},
      {{damaged, key}, "is damaged"},
      {{cert, files.key("device")}, "device.key does not match"},
      {{cert, files.encrypted_key("server")}, "is encrypted"},
      {{cert, key, files.write("empty", "")}, "holds no CA certificate"},
      {{cert, key, files.cert("ca"), cert}, "holds no revocation list"},
      {{cert, key, "", files.revoke("ca", {})}, "without client_ca"},
  };
  for (const auto& row : rows) {
    const auto context = make_tls_server(row.first);
    CHECK(context.value == nullptr);
    CHECK_MENTIONS(context.error, row.second);
  }
  CHECK_MENTIONS(make_tls_client({.alpn = {""}}).error, "alpn");

  Loop loop;
  const Server server(loop);
  ConnectOptions options = server.target();
  options.tls = files.client();
  options.cert = cert;
  options.key = files.key("device");
  Peer client;
  Peer cancelled;
  Stream::connect(loop, options, cancelled).reset();
  client.stream = Stream::connect(loop, options, client);
  run_until(loop, [&] { return client.closed.has_value(); });
  CHECK_MENTIONS(client.closed->text, "does not match");
  CHECK_FALSE(cancelled.settled());
  CHECK(server.peers.empty());
}

}  // namespace freshgate::net::test
