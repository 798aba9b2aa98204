// Ed25519 keys and the two hashes that orders need, all by OpenSSL.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct evp_pkey_st;

namespace freshgate::orders {

class PublicKey {
 public:
  // Every key in a PEM file, and at least one. Throws document::Error.
  static std::vector<PublicKey> read(const std::string& path);

  // Sixteen hex digits of the SHA-256 of its 32 bytes.
  const std::string& name() const { return name_; }
  bool has_signed(std::string_view text, std::string_view signature) const;

 private:
  friend class PrivateKey;
  explicit PublicKey(std::shared_ptr<evp_pkey_st> key);

  std::shared_ptr<evp_pkey_st> key_;
  std::string name_;
};

class PrivateKey {
 public:
  // OpenSSL asks on the terminal for the passphrase, if there is one. Throws document::Error.
  static PrivateKey read(const std::string& path);

  const PublicKey& public_key() const { return pair_; }
  std::string sign(std::string_view text) const;

 private:
  explicit PrivateKey(std::shared_ptr<evp_pkey_st> key) : pair_(std::move(key)) {}

  PublicKey pair_;
};

// Both give sixteen hex digits: of the SHA-256, and of the HMAC with it.
std::string short_digest(std::string_view text);
std::string short_mac(std::string_view secret, std::string_view text);

}  // namespace freshgate::orders
