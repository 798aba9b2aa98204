// One side of a TLS connection. OpenSSL reads from the caller's input and appends to the caller's buffer.
#include "proxy/net/tls_session.hpp"

#include <array>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "proxy/net/address.hpp"
#include "proxy/net/tls_context.hpp"

namespace freshgate::net {
namespace {

bool can_start_tls(char first) {
  const auto byte = static_cast<unsigned char>(first);
  constexpr unsigned char old_style_hello = 0x80;
  return byte == SSL3_RT_HANDSHAKE || byte == SSL3_RT_ALERT || byte == old_style_hello;
}

}  // namespace

const BIO_METHOD* TlsSession::transport() {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, [](BIO* bio, char* buffer, std::size_t size, std::size_t* count) noexcept {
      std::string_view& input = static_cast<TlsSession*>(BIO_get_data(bio))->input_;
      *count = input.copy(buffer, size);
      input.remove_prefix(*count);
      BIO_clear_retry_flags(bio);
      if (*count == 0) BIO_set_retry_read(bio);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made,
                          [](BIO* bio, const char* data, std::size_t size, std::size_t* count) noexcept {
                            static_cast<TlsSession*>(BIO_get_data(bio))->wire_->append(data, size);
                            *count = size;
                            return 1;
                          });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) noexcept { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

TlsSession::TlsSession(TlsContextPtr context) : context_(std::move(context)) {
  if (create()) SSL_set_accept_state(ssl_);
}

TlsSession::TlsSession(TlsContextPtr context, const std::string& host, std::uint16_t port,
                       const TlsIdentity* identity)
    : context_(std::move(context)),
      server_name_(context_->server_name.empty() ? host : context_->server_name) {
  if (!create()) return;
  SSL_set_connect_state(ssl_);
  SSL_set_verify(ssl_, SSL_VERIFY_PEER, nullptr);
  if (!expect_name()) {
    status_.failure = "cannot verify a server under the name \"" + printable(server_name_) + "\"";
    return;
  }
  // A resumed session carries the client certificate it began with, so the certificate is part of the key.
  session_key_ = host_and_port(host, port) + '\0';
  if (identity != nullptr) {
    session_key_ += identity->fingerprint;
    SSL_certs_clear(ssl_);  // or one of another key type could still be chosen
    if (SSL_use_cert_and_key(ssl_, identity->certificate.get(), identity->key.get(),
                             identity->intermediates.get(), 1) != 1) {
      status_.failure =
          "cannot use the client certificate (" + take_openssl_error() + "): issue a stronger one";
      return;
    }
  }
  if (const auto session = context_->sessions.get(session_key_)) SSL_set_session(ssl_, session.get());
}

TlsSession::~TlsSession() {
  SSL_free(ssl_);
}

bool TlsSession::create() {
  ERR_clear_error();
  Owned<BIO> bio(BIO_new(transport()));
  if (bio) ssl_ = SSL_new(context_->ssl.get());
  if (ssl_ == nullptr) {
    status_.failure = "cannot start TLS (" + take_openssl_error() + ")";
    return false;
  }
  BIO_set_data(bio.get(), this);
  BIO_set_init(bio.get(), 1);
  BIO* shared = bio.release();
  SSL_set_bio(ssl_, shared, shared);
  SSL_set_app_data(ssl_, this);
  return true;
}

bool TlsSession::expect_name() {
  X509_VERIFY_PARAM* checks = SSL_get0_param(ssl_);
  if (const auto address = Address::parse(server_name_)) {  // an address is never sent as SNI
    const std::size_t size = address->is_v4() ? 4 : 16;
    return X509_VERIFY_PARAM_set1_ip(checks, &address->ip[address->ip.size() - size], size) == 1;
  }
  std::string name = server_name_;
  if (name.ends_with('.')) name.pop_back();
  // OpenSSL checks nothing against an empty name, and reads a leading dot as "any name below".
  if (name.empty() || name.front() == '.') return false;
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return X509_VERIFY_PARAM_set1_host(checks, name.data(), name.size()) == 1 &&
         SSL_set_tlsext_host_name(ssl_, name.c_str()) == 1;
}

int TlsSession::on_new_session(SSL* ssl, SSL_SESSION* session) noexcept {
  auto& self = *static_cast<TlsSession*>(SSL_get_app_data(ssl));
  self.context_->sessions.put(self.session_key_, *session);
  return 0;
}

void TlsSession::begin_call(std::string_view input, std::string& wire) {
  input_ = input;
  wire_ = &wire;
  if (ERR_peek_error() != 0) ERR_clear_error();  // peeking is much the cheaper
}

LayerStatus TlsSession::shake(std::string_view& input, std::string& wire) {
  if (!input.empty() && !std::exchange(heard_, true) && !can_start_tls(input.front()))
    return {.failure =
                "the peer speaks plain text, but this side TLS: check the port and the scheme on both sides"};
  begin_call(input, wire);
  const int result = SSL_do_handshake(ssl_);
  input = input_;
  spoken_ = spoken_ || !wire.empty();
  LayerStatus status{.opened = result == 1};
  if (!status.opened) note_result(result, status);
  return status;
}

void TlsSession::receive(std::string_view input, std::string& plain, std::string& wire) {
  if (status_.ended()) return;
  begin_call(input, wire);
  read_records(plain);
  release_buffers();
}

void TlsSession::read_records(std::string& plain) {
  // Each read gives one record. OpenSSL does not read ahead, so empty input means that nothing is left.
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  while (!input_.empty() || SSL_pending(ssl_) > 0) {
    const int size = SSL_read(ssl_, record.data(), static_cast<int>(record.size()));
    if (size <= 0) return note_result(size, status_);
    plain.append(record.data(), size);
  }
}

// SSL_MODE_RELEASE_BUFFERS misses the buffer that a handshake message, such as a ticket, makes OpenSSL set
// up. Before 3.0.14, SSL_free_buffers is safe only between records (CVE-2024-4741).
void TlsSession::release_buffers() {
  const bool between_records =
      std::string_view(SSL_rstate_string(ssl_)) == "RH" && SSL_has_pending(ssl_) == 0;
  if (between_records && !status_.ended() && SSL_is_init_finished(ssl_) == 1) SSL_free_buffers(ssl_);
}

void TlsSession::send(std::string_view plain, std::string& wire) {
  if (plain.empty() || !status_.failure.empty()) return;
  begin_call({}, wire);
  std::size_t written = 0;
  if (SSL_write_ex(ssl_, plain.data(), plain.size(), &written) != 1) {
    status_.failure = explain_tls_failure(*ssl_, server_name_);
  }
}

void TlsSession::close(std::string& wire) {
  if (!status_.opened || !status_.failure.empty()) return;
  begin_call({}, wire);
  SSL_shutdown(ssl_);
}

void TlsSession::note_result(int result, LayerStatus& status) {
  const int error = SSL_get_error(ssl_, result);
  if (error == SSL_ERROR_WANT_READ) return;
  if (error == SSL_ERROR_ZERO_RETURN) {
    status.peer_closed = true;
    return;
  }
  status.objection = objection_in_alert();
  status.failure = explain_tls_failure(*ssl_, server_name_);
  context_->sessions.erase(session_key_);
}

std::optional<PeerCertificate> TlsSession::peer_certificate() const {
  if (!status_.opened || SSL_get_verify_result(ssl_) != X509_V_OK) return std::nullopt;
  const X509* certificate = SSL_get0_peer_certificate(ssl_);
  if (certificate == nullptr) return std::nullopt;
  return describe_certificate(*certificate);
}

std::string TlsSession::objection_of(const TlsContext& newer) const {
  return &newer == context_.get() ? std::string() : objection_to_client(*newer.ssl, *ssl_);
}

bool TlsSession::resumed() const {
  return status_.opened && SSL_session_reused(ssl_) == 1;
}

}  // namespace freshgate::net
