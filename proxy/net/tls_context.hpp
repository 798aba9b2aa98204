// The OpenSSL objects behind tls.hpp. For this folder's TLS files only.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include <openssl/ssl.h>

#include "proxy/net/tls_session.hpp"

namespace freshgate::net {

struct OpenSslFree {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(SSL_SESSION* session) const { SSL_SESSION_free(session); }
  void operator()(X509* certificate) const { X509_free(certificate); }
  void operator()(X509_CRL* list) const { X509_CRL_free(list); }
  void operator()(X509_STORE_CTX* check) const { X509_STORE_CTX_free(check); }
  void operator()(STACK_OF(X509) * chain) const { sk_X509_pop_free(chain, X509_free); }
};
template <typename T>
using Owned = std::unique_ptr<T, OpenSslFree>;

struct TlsIdentity {
  Owned<X509> certificate;
  Owned<STACK_OF(X509)> intermediates;
  Owned<EVP_PKEY> key;
  std::string fingerprint;
};

// The latest session for each server and client certificate; the oldest go first. For any thread.
class TlsSessionCache {
 public:
  void put(const std::string& key, const SSL_SESSION& session);
  // A copy, because OpenSSL spoils a session when its connection ends badly.
  Owned<SSL_SESSION> get(const std::string& key) const;
  void erase(const std::string& key);

 private:
  struct Entry {
    std::string key;
    Owned<SSL_SESSION> session;
  };

  void remove(const std::string& key);

  mutable std::mutex mutex_;
  std::list<Entry> by_age_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

class TlsContext {
 public:
  Owned<SSL_CTX> ssl;
  std::string server_name;
  TlsSessionCache sessions;
};

// OpenSSL's words for its earliest queued error. Empties the queue.
std::string take_openssl_error();

// Whether the earliest queued error is an alert with which a peer refuses a certificate, or the lack of one.
Objection objection_in_alert();

// Says what to fix after a call on `ssl` has failed. `server_name` is the name that a client expected.
std::string explain_tls_failure(const SSL& ssl, const std::string& server_name);

// The same, for an X509_V_ERR code. `server` is whether this side is one.
std::string explain_verification(long result, bool server, const std::string& server_name);

// Why a server's context would refuse the client of `connection`, dates aside; or nothing.
std::string objection_to_client(SSL_CTX& context, const SSL& connection);

// Says that `what` expired at `end`.
std::string explain_expiry(const std::string& what, const ASN1_TIME& end);

PeerCertificate describe_certificate(const X509& certificate);

}  // namespace freshgate::net
