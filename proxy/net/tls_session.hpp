// One side of a TLS connection. Does no I/O.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "proxy/net/layer.hpp"
#include "proxy/net/tls.hpp"

struct bio_method_st;
struct ssl_session_st;
struct ssl_st;

namespace freshgate::net {

// A certificate chain with its key.
struct TlsIdentity;
using TlsIdentityPtr = std::shared_ptr<const TlsIdentity>;

// Reads files; for any thread.
Result<TlsIdentityPtr> load_tls_identity(const std::string& cert_path, const std::string& key_path);

class TlsSession {
 public:
  // A server.
  explicit TlsSession(TlsContextPtr context);
  // A client. `identity`, if given, replaces the context's.
  TlsSession(TlsContextPtr context, const std::string& host, std::uint16_t port, const TlsIdentity* identity);
  ~TlsSession();
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  // Takes what the handshake needs from `input`. It leaves status() alone, so another thread may call it.
  LayerStatus shake(std::string_view& input, std::string& wire);
  void on_shaken(LayerStatus status) { status_ = std::move(status); }
  // Once it is open. Takes all of `input`, appends what it decrypts to `plain` and any answer to `wire`.
  void receive(std::string_view input, std::string& plain, std::string& wire);
  void send(std::string_view plain, std::string& wire);
  void close(std::string& wire);

  const LayerStatus& status() const { return status_; }
  bool has_spoken() const { return spoken_; }
  const std::string& server_name() const { return server_name_; }
  std::optional<PeerCertificate> peer_certificate() const;
  bool resumed() const;
  // For a server that is open: why `newer` would refuse this client, or nothing.
  std::string objection_of(const TlsContext& newer) const;

  // OpenSSL's callback for a session that a client may resume.
  static int on_new_session(ssl_st* ssl, ssl_session_st* session) noexcept;

 private:
  static const bio_method_st* transport();
  bool create();
  bool expect_name();
  void begin_call(std::string_view input, std::string& wire);
  void read_records(std::string& plain);
  void release_buffers();
  void note_result(int result, LayerStatus& status);

  TlsContextPtr context_;
  ssl_st* ssl_ = nullptr;
  std::string_view input_;
  std::string* wire_ = nullptr;
  LayerStatus status_;
  std::string server_name_;
  std::string session_key_;
  bool heard_ = false;
  bool spoken_ = false;
};

}  // namespace freshgate::net
