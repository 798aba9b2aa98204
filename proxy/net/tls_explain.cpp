// Puts certificates and TLS failures into words.
#include <algorithm>
#include <array>
#include <ctime>

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "proxy/net/tls_context.hpp"

namespace freshgate::net {
namespace {

std::string name_text(const X509_NAME* name) {
  const Owned<BIO> text(BIO_new(BIO_s_mem()));
  if (!text || X509_NAME_print_ex(text.get(), name, 0, XN_FLAG_RFC2253) < 0) throw std::bad_alloc();
  char* data = nullptr;
  const long size = BIO_get_mem_data(text.get(), &data);
  return size > 0 ? std::string(data, size) : std::string();
}

// With its full length, so that a name with a NUL in it never equals its own prefix.
std::string utf8(const ASN1_STRING* value) {
  unsigned char* bytes = nullptr;
  const int size = ASN1_STRING_to_UTF8(&bytes, value);
  std::string text = size > 0 ? std::string(bytes, bytes + size) : std::string();
  OPENSSL_free(bytes);
  return text;
}

std::string alt_name_text(const GENERAL_NAME& name) {
  if (name.type == GEN_DNS || name.type == GEN_URI || name.type == GEN_EMAIL) return utf8(name.d.ia5);
  if (name.type != GEN_IPADD) return {};
  const int size = ASN1_STRING_length(name.d.ip);
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (size == 4 || size == 16) {
    inet_ntop(size == 4 ? AF_INET : AF_INET6, ASN1_STRING_get0_data(name.d.ip), text.data(), text.size());
  }
  return text.data();
}

std::string utc_text(const std::tm& parts) {
  std::array<char, 40> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M UTC", &parts)};
}

std::string clock_reading() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  return "this machine's clock (" + utc_text(parts) + ")";
}

const char* explain_reason(int reason) {
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "the client sent no certificate, and client_ca demands one";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      return "the server demands a client certificate: set cert and key";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      return "the peer does not trust the CA of this side's certificate: add that CA there";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
      return "the peer says that this side's certificate has expired: renew it, or check the peer's clock";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
      return "the peer says that this side's certificate is revoked: issue a new one";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
      return "the peer refused this side's certificate: check its names, dates and purpose, and the peer's "
             "clock";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
      return "the two sides share no TLS version: enable TLS 1.2 or 1.3 on the peer";
    case SSL_R_NO_SHARED_CIPHER:
      return "the two sides share no TLS cipher: check that the client supports this certificate's kind of "
             "key";
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      return "the peer refused the TLS handshake: it may demand a client certificate, or share no cipher";
    case SSL_R_TLSV1_ALERT_NO_APPLICATION_PROTOCOL:
      return "the server accepts none of the names in alpn";
    case SSL_R_TLSV1_UNRECOGNIZED_NAME:
      return "the server does not know the name it was asked for: check the host, or set server_name";
    default:
      return nullptr;
  }
}

}  // namespace

std::string explain_verification(long result, bool server, const std::string& server_name) {
  const std::string certificate = server ? "the client's certificate" : "the server's certificate";
  switch (result) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return certificate + " or its CA's has expired: renew it, unless " + clock_reading() + " is ahead";
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return certificate + " is not yet valid: " + clock_reading() + " is probably behind";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return certificate + " is not for the name " + server_name +
             ": connect by a name that it lists, or set server_name to one";
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return certificate + " comes from an unknown CA: add that CA to " + (server ? "client_ca" : "ca") +
             ", and have the peer send any intermediate certificates";
    case X509_V_ERR_CERT_REVOKED:
      return certificate + " is revoked: issue a new one";
    case X509_V_ERR_UNABLE_TO_GET_CRL:
      return "crl holds no revocation list from the CA of " + certificate + ": add it";
    case X509_V_ERR_CRL_HAS_EXPIRED:
      return "the revocation list in crl has expired: renew it, unless " + clock_reading() + " is ahead";
    case X509_V_ERR_CRL_NOT_YET_VALID:
      return "the revocation list in crl is not yet valid: " + clock_reading() + " is probably behind";
    default:
      return certificate + " is not acceptable: " + X509_verify_cert_error_string(result);
  }
}

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

Objection objection_in_alert() {
  // TLS 1.2 has no alert for a missing certificate, and says "handshake failure".
  constexpr std::array alerts{SSL_AD_BAD_CERTIFICATE,     SSL_AD_UNSUPPORTED_CERTIFICATE,
                              SSL_AD_CERTIFICATE_REVOKED, SSL_AD_CERTIFICATE_EXPIRED,
                              SSL_AD_CERTIFICATE_UNKNOWN, SSL_AD_CERTIFICATE_REQUIRED,
                              SSL_AD_UNKNOWN_CA,          SSL_AD_ACCESS_DENIED,
                              SSL_AD_DECRYPT_ERROR,       SSL_AD_HANDSHAKE_FAILURE};
  const unsigned long error = ERR_peek_error();
  const int alert = ERR_GET_REASON(error) - SSL_AD_REASON_OFFSET;
  if (ERR_GET_LIB(error) != ERR_LIB_SSL || std::ranges::count(alerts, alert) == 0) return Objection::none;
  return alert == SSL_AD_CERTIFICATE_REVOKED ? Objection::revoked : Objection::refused;
}

std::string explain_tls_failure(const SSL& ssl, const std::string& server_name) {
  const unsigned long error = ERR_peek_error();
  const std::string cause = take_openssl_error();
  if (const long result = SSL_get_verify_result(&ssl); result != X509_V_OK) {
    return explain_verification(result, SSL_is_server(&ssl) == 1, server_name);
  }
  const char* known = ERR_GET_LIB(error) == ERR_LIB_SSL ? explain_reason(ERR_GET_REASON(error)) : nullptr;
  return known != nullptr ? known : "TLS failed: " + cause;
}

std::string explain_expiry(const std::string& what, const ASN1_TIME& end) {
  std::tm parts{};
  ASN1_TIME_to_tm(&end, &parts);
  return what + " expired on " + utc_text(parts) + ": renew it, unless " + clock_reading() + " is ahead";
}

PeerCertificate describe_certificate(const X509& certificate) {
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  PeerCertificate result{.issuer = name_text(X509_get_issuer_name(&certificate)),
                         .subject = name_text(subject)};
  // Of several common names, the last is the most specific.
  for (int index = -1; (index = X509_NAME_get_index_by_NID(subject, NID_commonName, index)) >= 0;) {
    result.common_name = utf8(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  }
  auto* names =
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr));
  for (int index = 0; index < sk_GENERAL_NAME_num(names); ++index) {
    std::string text = alt_name_text(*sk_GENERAL_NAME_value(names, index));
    if (!text.empty()) result.alt_names.push_back(std::move(text));
  }
  GENERAL_NAMES_free(names);
  return result;
}

}  // namespace freshgate::net
