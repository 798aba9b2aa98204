// Reads PEM files, says what is wrong with them, signs and verifies.
#include "proxy/orders/keys.hpp"

#include <array>
#include <span>
#include <stdexcept>
#include <utility>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#include "util/document/document.hpp"
#include "util/document/text.hpp"
#include "util/text.hpp"

namespace freshgate::orders {
namespace {

using Digest = std::array<unsigned char, EVP_MAX_MD_SIZE>;
using Signing = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

constexpr std::size_t max_key_file_bytes = 64U << 10U;
constexpr std::size_t signature_bytes = 64;
constexpr const char* how_to_make = "; make one with: openssl genpkey -algorithm ed25519 -out operations.key";
constexpr const char* how_to_export =
    "; get that with: openssl pkey -in operations.key -pubout -out operations.pub";

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

void require_success(bool succeeded) {
  ERR_clear_error();
  if (!succeeded) throw std::runtime_error("OpenSSL cannot do Ed25519 or SHA-256 on this machine");
}

std::string shortened(const Digest& digest) {
  return util::to_hex(std::span(digest).first(8), util::Letters::lower);
}

// A key that was pasted can be indented, and have any line ending.
std::string unindented(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    const bool starts_line = plain.empty() || plain.back() == '\n';
    if (!starts_line || letter > ' ') plain += letter == '\r' ? '\n' : letter;
  }
  return plain;
}

class PemFile {
 public:
  explicit PemFile(const std::string& path)
      : path_(path),
        text_(unindented(document::to_utf8(document::read_file(path, max_key_file_bytes), path))) {
    if (has("OPENSSH") || has("ssh-ed25519 "))
      fail(std::string("this is an SSH key, which OpenSSL cannot read") + how_to_make);
    bio_.reset(BIO_new_mem_buf(text_.data(), static_cast<int>(text_.size())));
  }

  bool has(std::string_view words) const { return text_.find(words) != std::string::npos; }
  std::size_t count(std::string_view words) const {
    std::size_t found = 0;
    for (auto at = text_.find(words); at != std::string::npos; at = text_.find(words, at + 1)) ++found;
    return found;
  }
  [[noreturn]] void fail(const std::string& problem) const { throw document::Error({path_}, problem); }

  std::shared_ptr<EVP_PKEY> next(EVP_PKEY* (*read)(BIO*, EVP_PKEY**, pem_password_cb*, void*)) {
    std::shared_ptr<EVP_PKEY> key(read(bio_.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
    ERR_clear_error();
    if (!key)
      fail(has("ENCRYPTED") ? "the passphrase is wrong, or none could be asked for" : "the key is damaged");
    if (EVP_PKEY_id(key.get()) != EVP_PKEY_ED25519)
      fail(std::string("this is not an Ed25519 key") + how_to_make);
    return key;
  }

 private:
  std::string path_;
  std::string text_;
  std::unique_ptr<BIO, decltype(&BIO_free)> bio_{nullptr, BIO_free};
};

}  // namespace

PublicKey::PublicKey(std::shared_ptr<EVP_PKEY> key) : key_(std::move(key)) {
  std::string raw(32, '\0');
  std::size_t size = raw.size();
  require_success(
      EVP_PKEY_get_raw_public_key(key_.get(), reinterpret_cast<unsigned char*>(raw.data()), &size) == 1);
  name_ = short_digest(raw);
}

std::vector<PublicKey> PublicKey::read(const std::string& path) {
  PemFile file(path);
  if (file.has("PRIVATE KEY"))
    file.fail(std::string("this is a private key, and a gateway needs only its public half") + how_to_export);
  const std::size_t count = file.count("BEGIN PUBLIC KEY");
  if (count == 0) file.fail(std::string("it holds no public key in PEM format") + how_to_export);
  std::vector<PublicKey> keys;
  while (keys.size() < count) keys.push_back(PublicKey(file.next(PEM_read_bio_PUBKEY)));
  return keys;
}

bool PublicKey::has_signed(std::string_view text, std::string_view signature) const {
  const Signing signing(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool valid =
      signing && EVP_DigestVerifyInit(signing.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
      EVP_DigestVerify(signing.get(), bytes_of(signature), signature.size(), bytes_of(text), text.size()) ==
          1;
  ERR_clear_error();
  return valid;
}

PrivateKey PrivateKey::read(const std::string& path) {
  PemFile file(path);
  if (!file.has("PRIVATE KEY")) {
    file.fail(file.has("PUBLIC KEY") ? "this is a public key, and signing takes the private one"
                                     : std::string("it holds no private key in PEM format") + how_to_make);
  }
  return PrivateKey(file.next(PEM_read_bio_PrivateKey));
}

std::string PrivateKey::sign(std::string_view text) const {
  const Signing signing(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(signature_bytes, '\0');
  std::size_t size = signature.size();
  require_success(signing &&
                  EVP_DigestSignInit(signing.get(), nullptr, nullptr, nullptr, pair_.key_.get()) == 1 &&
                  EVP_DigestSign(signing.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                                 bytes_of(text), text.size()) == 1);
  return signature;
}

std::string short_digest(std::string_view text) {
  Digest digest{};
  require_success(EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr) == 1);
  return shortened(digest);
}

std::string short_mac(std::string_view secret, std::string_view text) {
  Digest digest{};
  require_success(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), bytes_of(text),
                       text.size(), digest.data(), nullptr) != nullptr);
  return shortened(digest);
}

}  // namespace freshgate::orders
