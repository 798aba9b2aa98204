// Key files for the tests of orders. The two keys are the first two of RFC 8032, section 7.1.
#pragma once

#include <string>

#include "proxy/orders/keys.hpp"
#include "tests/unit/config/folder.hpp"

namespace freshgate::orders::testing {

inline std::string pem(const std::string& label, const std::string& base64) {
  return "-----BEGIN " + label + "-----\n" + base64 + "\n-----END " + label + "-----\n";
}

inline const std::string private_pem =
    pem("PRIVATE KEY", "MC4CAQAwBQYDK2VwBCIEIJ1hsZ3v/VpguoRK9JLsLMREScVpezJpGXA7rAMcrn9g");
inline const std::string public_pem =
    pem("PUBLIC KEY", "MCowBQYDK2VwAyEA11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=");
inline const std::string other_private_pem =
    pem("PRIVATE KEY", "MC4CAQAwBQYDK2VwBCIEIEzNCJso/5banbbDRuwRTg9bijGfNaumJNqM9u1PuKb7");
inline const std::string other_public_pem =
    pem("PUBLIC KEY", "MCowBQYDK2VwAyEAPUAXw+hDiVqStwqnTRt+vJyYLM8uxJaMwM1V8Sr0Zgw=");
inline const std::string x25519_pem =
    pem("PUBLIC KEY", "MCowBQYDK2VuAyEACQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=");

}  // namespace freshgate::orders::testing
