// SHA-512, PBKDF2 and Base64 from OpenSSL.
#include "proxy/config/mosquitto_hash.hpp"

#include <array>
#include <span>
#include <vector>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "policy/access/password_file.hpp"

namespace freshgate::config {
namespace {

// Mosquitto's own tool takes 101. A small gateway must check a whole site's before its devices give up.
constexpr int new_hash_rounds = 10'000;

std::string to_base64(std::span<const unsigned char> bytes) {
  std::vector<unsigned char> text(bytes.size() * 4 / 3 + 4);
  const int size = EVP_EncodeBlock(text.data(), bytes.data(), static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

// `text` is valid.
std::vector<unsigned char> from_base64(std::string_view text) {
  const std::vector<unsigned char> letters(text.begin(), text.end());
  std::vector<unsigned char> bytes(letters.size());
  EVP_DecodeBlock(bytes.data(), letters.data(), static_cast<int>(letters.size()));
  bytes.resize((text.find_last_not_of('=') + 1) * 3 / 4);
  return bytes;
}

// In Base64; empty on failure.
std::string digest_of(std::string password, std::span<const unsigned char> salt, std::optional<int> rounds) {
  std::array<unsigned char, 64> digest{};
  if (!rounds) password.append(salt.begin(), salt.end());
  const int result =
      rounds ? PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), salt.data(),
                                 static_cast<int>(salt.size()), *rounds, EVP_sha512(),
                                 static_cast<int>(digest.size()), digest.data())
             : EVP_Digest(password.data(), password.size(), digest.data(), nullptr, EVP_sha512(), nullptr);
  return result == 1 ? to_base64(digest) : "";
}

}  // namespace

std::string make_mosquitto_hash(std::string_view password) {
  std::array<unsigned char, 12> salt{};  // the only size that Mosquitto 2.0 takes
  if (RAND_bytes(salt.data(), static_cast<int>(salt.size())) != 1) return {};
  const std::string digest = digest_of(std::string(password), salt, new_hash_rounds);
  return digest.empty() ? "" : "$7$" + std::to_string(new_hash_rounds) + "$" + to_base64(salt) + "$" + digest;
}

bool matches_mosquitto_hash(std::string_view password, std::string_view hash) {
  const auto parts = policy::split_hash(hash);
  if (!parts) return false;
  const std::string digest = digest_of(std::string(password), from_base64(parts->salt), parts->pbkdf2_rounds);
  return digest.size() == parts->digest.size() &&
         CRYPTO_memcmp(digest.data(), parts->digest.data(), digest.size()) == 0;
}

}  // namespace freshgate::config
