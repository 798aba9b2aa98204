// Loads certificates, keys and revocation lists into TLS contexts.
#include "proxy/net/tls_context.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "proxy/net/system.hpp"

namespace freshgate::net {
namespace {

constexpr std::size_t max_file_bytes = 16UL * 1024 * 1024;
constexpr std::size_t max_sessions = 1024;

// The whole file in memory, which OpenSSL wipes when it is freed.
Result<Owned<BIO>> read_file(const std::string& what, const std::string& path) {
  Owned<BIO> text(BIO_new(BIO_s_mem()));
  // Not blocking: a path that names a pipe must not hang its reader.
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  int error = fd < 0 ? errno : 0;
  std::array<char, 4096> block{};
  for (std::size_t total = 0; error == 0;) {
    const ssize_t size = read(fd, block.data(), block.size());
    if (size == 0) break;
    if (size < 0) {
      error = errno;
    } else if (total += size; total > max_file_bytes) {
      error = EFBIG;
    } else if (BIO_write(text.get(), block.data(), static_cast<int>(size)) != size) {
      error = ENOMEM;
    }
  }
  OPENSSL_cleanse(block.data(), block.size());
  if (fd >= 0) close(fd);
  if (error != 0) return {.error = "cannot read the " + what + " " + path + ": " + error_text(error)};
  BIO_set_mem_eof_return(text.get(), 0);
  return {.value = std::move(text)};
}

// Without this callback OpenSSL would ask on the terminal.
int refuse_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* asked) {
  if (asked != nullptr) *static_cast<bool*>(asked) = true;
  return -1;
}

// Every PEM item of one kind in a file, and at least one. A damaged item is an error, not the end of the
// list.
template <typename T>
Result<std::vector<Owned<T>>> read_all(const std::string& what, const std::string& path,
                                       T* (*read_one)(BIO*, T**, pem_password_cb*, void*)) {
  const auto file = read_file(what, path);
  if (!file) return {.error = file.error};
  ERR_clear_error();
  std::vector<Owned<T>> items;
  while (T* item = read_one(file.value.get(), nullptr, refuse_passphrase, nullptr)) items.emplace_back(item);
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string cause = take_openssl_error();
  if (!at_end) return {.error = "the " + what + " " + path + " is damaged (" + cause + ")"};
  if (items.empty()) return {.error = path + " holds no " + what + " in PEM format"};
  return {.value = std::move(items)};
}

template <typename T>
std::string first_expiry(const std::string& what, const std::string& path,
                         T* (*read_one)(BIO*, T**, pem_password_cb*, void*),
                         const ASN1_TIME* (*end_of)(const T*)) {
  const auto items = read_all(what, path, read_one);
  const auto expired = std::ranges::find_if(items.value, [&](const Owned<T>& item) {
    const ASN1_TIME* end = end_of(item.get());
    return end != nullptr && X509_cmp_current_time(end) < 0;
  });
  if (expired == items.value.end()) return {};
  return explain_expiry("a " + what + " in " + path, *end_of(expired->get()));
}

Result<Owned<EVP_PKEY>> read_key(const std::string& path) {
  const auto file = read_file("key", path);
  if (!file) return {.error = file.error};
  bool encrypted = false;
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(file.value.get(), nullptr, refuse_passphrase, &encrypted));
  ERR_clear_error();
  if (key) return {.value = std::move(key)};
  if (!encrypted) return {.error = path + " holds no private key in PEM format"};
  return {.error = "the key " + path +
                   " is encrypted: store it without a passphrase (openssl pkey -in OLD -out NEW)"};
}

std::string use_identity(SSL_CTX* context, const std::string& cert, const std::string& key) {
  const auto identity = load_tls_identity(cert, key);
  if (!identity) return identity.error;
  const TlsIdentity& own = *identity.value;
  if (SSL_CTX_use_cert_and_key(context, own.certificate.get(), own.key.get(), own.intermediates.get(), 1) !=
      1) {
    return "cannot use the certificate " + cert + " (" + take_openssl_error() + "): issue a stronger one";
  }
  return {};
}

std::string trust(SSL_CTX* context, const std::string& path, bool name_to_clients) {
  const auto authorities = read_all("CA certificate", path, PEM_read_bio_X509);
  if (!authorities) return authorities.error;
  for (const auto& authority : authorities.value) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1 ||
        (name_to_clients && SSL_CTX_add_client_CA(context, authority.get()) != 1)) {
      return "cannot use the CA certificate " + path + " (" + take_openssl_error() + ")";
    }
  }
  return {};
}

std::string check_revocation(SSL_CTX* context, const std::string& path) {
  const auto lists = read_all("revocation list", path, PEM_read_bio_X509_CRL);
  if (!lists) return lists.error;
  for (const auto& list : lists.value) {
    if (X509_STORE_add_crl(SSL_CTX_get_cert_store(context), list.get()) != 1) {
      return "cannot use the revocation list " + path + " (" + take_openssl_error() + ")";
    }
  }
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
  return {};
}

// A client's own issuer must have a revocation list. CAs above it are checked against the lists that are
// there.
int verify_client(int valid, X509_STORE_CTX* check) {
  if (valid == 0 && X509_STORE_CTX_get_error(check) == X509_V_ERR_UNABLE_TO_GET_CRL &&
      X509_STORE_CTX_get_error_depth(check) > 0) {
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return 1;
  }
  return valid;
}

Result<TlsContextPtr> make_context(const SSL_METHOD* method) {
  ERR_clear_error();
  auto context = std::make_shared<TlsContext>();
  context->ssl.reset(SSL_CTX_new(method));
  SSL_CTX* ssl = context->ssl.get();
  if (ssl == nullptr) return {.error = "cannot start OpenSSL (" + take_openssl_error() + ")"};
  if (SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION) SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
  SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
  // Whatever the operator names as a CA is trusted, even if it is not a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
  return {.value = std::move(context)};
}

std::string set_up_server(SSL_CTX* ssl, const TlsServerOptions& options) {
  if (std::string error = use_identity(ssl, options.cert, options.key); !error.empty()) return error;
  // Tickets resume sessions without a table that strangers could fill.
  SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(ssl, 1);
  if (options.client_ca.empty()) {
    return options.crl.empty() ? "" : "crl has no effect without client_ca: set both";
  }
  // A resumed session is not verified again, so it would outlive the expiry of a client's certificate.
  SSL_CTX_set_num_tickets(ssl, 0);
  SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET);
  SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, verify_client);
  if (std::string error = trust(ssl, options.client_ca, true); !error.empty()) return error;
  return options.crl.empty() ? "" : check_revocation(ssl, options.crl);
}

std::string offer_protocols(SSL_CTX* ssl, const std::vector<std::string>& names) {
  std::vector<unsigned char> list;
  for (const std::string& name : names) {
    if (name.empty() || name.size() > 255) return "an alpn name must have 1 to 255 bytes";
    list.push_back(static_cast<unsigned char>(name.size()));
    list.insert(list.end(), name.begin(), name.end());
  }
  if (list.empty() || SSL_CTX_set_alpn_protos(ssl, list.data(), static_cast<unsigned>(list.size())) == 0)
    return {};
  return "cannot use the alpn names (" + take_openssl_error() + ")";
}

std::string trust_system(SSL_CTX* ssl) {
#ifdef FRESHGATE_STATIC
  // Its OpenSSL is Debian's, and knows no other system's store.
  if (std::getenv(X509_get_default_cert_file_env()) == nullptr &&
      std::getenv(X509_get_default_cert_dir_env()) == nullptr) {
    for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                               "/etc/ssl/ca-bundle.pem"}) {
      if (SSL_CTX_load_verify_file(ssl, bundle) == 1) return {};
      ERR_clear_error();
    }
    return "this system has no CA certificates: install ca-certificates, or name the broker's CA in ca";
  }
#endif
  if (SSL_CTX_set_default_verify_paths(ssl) == 1) return {};
  return "cannot load the system's CA certificates (" + take_openssl_error() + "): set ca";
}

std::string set_up_client(SSL_CTX* ssl, const TlsClientOptions& options) {
  SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(ssl, TlsSession::on_new_session);
  if (std::string error = offer_protocols(ssl, options.alpn); !error.empty()) return error;
  if (!options.cert.empty() || !options.key.empty()) {
    if (std::string error = use_identity(ssl, options.cert, options.key); !error.empty()) return error;
  }
  if (!options.ca.empty()) return trust(ssl, options.ca, false);
  return trust_system(ssl);
}

}  // namespace

Result<TlsIdentityPtr> load_tls_identity(const std::string& cert_path, const std::string& key_path) {
  if (cert_path.empty() || key_path.empty()) return {.error = "cert and key must both be set"};
  auto chain = read_all("certificate", cert_path, PEM_read_bio_X509);
  if (!chain) return {.error = chain.error};
  auto key = read_key(key_path);
  if (!key) return {.error = key.error};

  auto identity = std::make_shared<TlsIdentity>();
  identity->key = std::move(key.value);
  identity->certificate = std::move(chain.value.front());
  if (X509_check_private_key(identity->certificate.get(), identity->key.get()) != 1) {
    ERR_clear_error();
    return {.error = "the key " + key_path + " does not match the first certificate in " + cert_path};
  }
  identity->intermediates.reset(sk_X509_new_null());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  bool ready = X509_digest(identity->certificate.get(), EVP_sha256(), digest.data(), &size) == 1;
  for (std::size_t index = 1; ready && index < chain.value.size(); ++index) {
    ready = X509_add_cert(identity->intermediates.get(), chain.value[index].get(), X509_ADD_FLAG_UP_REF) == 1;
  }
  if (!ready) return {.error = "cannot use the certificate " + cert_path + " (" + take_openssl_error() + ")"};
  identity->fingerprint.assign(digest.begin(), digest.begin() + size);
  return {.value = std::move(identity)};
}

// Dates are left out so that neither a wrong clock nor a list that is overdue can disconnect a whole fleet.
std::string objection_to_client(SSL_CTX& context, const SSL& connection) {
  if (SSL_CTX_get_verify_mode(&context) == SSL_VERIFY_NONE) return {};
  X509* certificate = SSL_get0_peer_certificate(&connection);
  if (certificate == nullptr) return "the client sent no certificate, and client_ca now demands one";
  const Owned<X509_STORE_CTX> check(X509_STORE_CTX_new());
  if (!check || X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(&context), certificate,
                                    SSL_get_peer_cert_chain(&connection)) != 1) {
    return "cannot check the client's certificate again (" + take_openssl_error() + ")";
  }
  X509_STORE_CTX_set_flags(
      check.get(), X509_VERIFY_PARAM_get_flags(SSL_CTX_get0_param(&context)) | X509_V_FLAG_NO_CHECK_TIME);
  X509_STORE_CTX_set_verify_cb(check.get(), verify_client);
  if (X509_verify_cert(check.get()) == 1) return {};
  ERR_clear_error();
  return explain_verification(X509_STORE_CTX_get_error(check.get()), true, {});
}

Result<TlsContextPtr> make_tls_server(const TlsServerOptions& options) {
  auto context = make_context(TLS_server_method());
  if (context) context.error = set_up_server(context.value->ssl.get(), options);
  if (!context) context.value.reset();
  return context;
}

Result<TlsContextPtr> make_tls_client(const TlsClientOptions& options) {
  auto context = make_context(TLS_client_method());
  if (context) context.error = set_up_client(context.value->ssl.get(), options);
  if (!context) return {.error = context.error};
  context.value->server_name = options.server_name;
  return context;
}

std::string expiry_of_certificates(const std::string& path) {
  return first_expiry("certificate", path, PEM_read_bio_X509, X509_get0_notAfter);
}

std::string expiry_of_revocation_lists(const std::string& path) {
  return first_expiry("revocation list", path, PEM_read_bio_X509_CRL, X509_CRL_get0_nextUpdate);
}

void TlsSessionCache::put(const std::string& key, const SSL_SESSION& session) {
  const std::lock_guard lock(mutex_);
  remove(key);
  Owned<SSL_SESSION> copy(SSL_SESSION_dup(&session));
  if (!copy) return;
  if (by_age_.size() == max_sessions) remove(by_age_.front().key);
  by_age_.push_back({key, std::move(copy)});
  by_key_.emplace(by_age_.back().key, std::prev(by_age_.end()));
}

Owned<SSL_SESSION> TlsSessionCache::get(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  // Resuming skips verification, and each resumption brings a new ticket.
  SSL_SESSION* session = found->second->session.get();
  const X509* server = SSL_SESSION_get0_peer(session);
  if (server == nullptr || X509_cmp_current_time(X509_get0_notAfter(server)) <= 0) return nullptr;
  return Owned<SSL_SESSION>(SSL_SESSION_dup(session));
}

void TlsSessionCache::erase(const std::string& key) {
  const std::lock_guard lock(mutex_);
  remove(key);
}

void TlsSessionCache::remove(const std::string& key) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return;
  const auto entry = found->second;
  by_key_.erase(found);
  by_age_.erase(entry);
}

}  // namespace freshgate::net
