// PBKDF2 from OpenSSL. A memory-hard function would cost more memory than the rest of the program.
#include "proxy/app/password_hash.hpp"

#include <array>
#include <charconv>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "proxy/config/mosquitto_hash.hpp"
#include "util/text.hpp"

namespace freshgate::app {
namespace {

constexpr std::string_view scheme = "pbkdf2-sha256$";
// A small gateway must still check several within the time that a device waits for its CONNACK.
constexpr int rounds_now = 50'000;
constexpr int max_rounds = 10'000'000;

std::string derive(std::string_view password, int rounds, std::string_view salt) {
  std::array<unsigned char, 32> key{};
  if (PKCS5_PBKDF2_HMAC(password.empty() ? "" : password.data(), static_cast<int>(password.size()),
                        reinterpret_cast<const unsigned char*>(salt.data()), static_cast<int>(salt.size()),
                        rounds, EVP_sha256(), static_cast<int>(key.size()), key.data()) != 1) {
    return {};
  }
  return std::string(scheme) + std::to_string(rounds) + "$" + std::string(salt) + "$" +
         util::to_hex(key, util::Letters::lower);
}

}  // namespace

std::string hash_password(std::string_view password) {
  std::array<unsigned char, 16> salt{};
  if (RAND_bytes(salt.data(), static_cast<int>(salt.size())) != 1) return {};
  return derive(password, rounds_now, util::to_hex(salt, util::Letters::lower));
}

bool verify_password(std::string_view password, std::string_view hash) {
  if (!hash.starts_with(scheme)) return config::matches_mosquitto_hash(password, hash);
  int rounds = 0;
  const char* end = hash.data() + hash.size();
  const std::string_view rest(std::from_chars(hash.data() + scheme.size(), end, rounds).ptr, end);
  if (rounds < 1 || rounds > max_rounds || !rest.starts_with('$')) return false;
  const std::string again = derive(password, rounds, rest.substr(1, rest.rfind('$') - 1));
  return again.size() == hash.size() && CRYPTO_memcmp(again.data(), hash.data(), hash.size()) == 0;
}

}  // namespace freshgate::app
