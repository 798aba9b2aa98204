// Key files as people save them, and as they mix them up.
#include "tests/unit/orders/keys.hpp"

#include "util/text.hpp"

namespace freshgate::orders::testing {
namespace {

using config::testing::error_of;
using config::testing::Folder;

TEST_CASE("a signature is that of RFC 8032") {
  Folder folder;
  const std::string signature = PrivateKey::read(folder.write("key", other_private_pem)).sign("r");
  CHECK(util::to_hex(signature, util::Letters::lower).starts_with("92a009a9f0d4cab8720e820b5f642540"));
  const std::vector<PublicKey> keys = PublicKey::read(folder.write("both", public_pem + other_public_pem));
  REQUIRE(keys.size() == 2);
  CHECK_FALSE(keys[0].has_signed("r", signature));
  CHECK(keys[1].has_signed("r", signature));
  CHECK_FALSE(keys[1].has_signed("s", signature));
}

TEST_CASE("a public key is the same however it was saved") {
  Folder folder;
  const auto with_line_ends = [](const std::string& ending) {
    std::string text;
    for (const char letter : public_pem) text += letter == '\n' ? ending : std::string(1, letter);
    return text;
  };
  const std::string name = PrivateKey::read(folder.write("key", private_pem)).public_key().name();
  for (const std::string& text :
       {public_pem, with_line_ends("\r\n"), with_line_ends("\r"), with_line_ends(" \n\n  "),
        "\xEF\xBB\xBF" + public_pem, "# for the operations team\n" + public_pem,
        public_pem.substr(0, public_pem.size() - 1)}) {
    CAPTURE(text);
    CHECK(PublicKey::read(folder.write("pub", text)).at(0).name() == name);
  }
}

TEST_CASE("the wrong key file is named for what it is") {
  Folder folder;
  const auto as_public = [&](const std::string& text) {
    return error_of([&] { PublicKey::read(folder.write("k", text)); });
  };
  const auto as_private = [&](const std::string& text) {
    return error_of([&] { PrivateKey::read(folder.write("k", text)); });
  };
  const auto says = [](const std::string& error, const char* words) {
    return error.find(words) != std::string::npos;
  };
  CHECK(says(as_public(private_pem), "this is a private key"));
  CHECK(says(as_public(""), "no public key in PEM format"));
  CHECK(says(as_public("ssh-ed25519 AAAAC3Nza me@desk\n"), "SSH key"));
  CHECK(says(as_public(x25519_pem), "not an Ed25519 key"));
  CHECK(says(as_public(public_pem + pem("PUBLIC KEY", "MCowBQ==")), "damaged"));
  CHECK(says(as_private(public_pem), "this is a public key"));
  CHECK(says(as_private(pem("OPENSSH PRIVATE KEY", "b3Bl")), "SSH key"));
  CHECK(says(as_private("secret"), "no private key in PEM format"));
}

}  // namespace
}  // namespace freshgate::orders::testing
