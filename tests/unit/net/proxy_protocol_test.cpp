// The bytes of the PROXY header, for each family.
#include "proxy/net/proxy_protocol.hpp"

#include <doctest/doctest.h>

#include "util/text.hpp"

namespace freshgate::net {
namespace {

std::string header_after_signature(const char* source, const char* destination) {
  const std::string hex =
      util::to_hex(encode_proxy_header(*Address::parse(source, 0xC001), *Address::parse(destination, 1883)),
                   util::Letters::lower);
  CHECK(hex.starts_with("0d0a0d0a000d0a515549540a"));
  return hex.substr(24);
}

TEST_CASE("a PROXY header has the family of its source") {
  CHECK(header_after_signature("192.0.2.7", "198.51.100.1") == "2111000cc0000207c6336401c001075b");
  CHECK(header_after_signature("192.0.2.7", "2001:db8::1") == "2111000cc000020700000000c001075b");
  const std::string from_v6 = "2121002420010db8000000000000000000000007";
  CHECK(header_after_signature("2001:db8::7", "2001:db8::1") ==
        from_v6 + "20010db8000000000000000000000001c001075b");
  CHECK(header_after_signature("2001:db8::7", "198.51.100.1") == from_v6 + std::string(32, '0') + "c001075b");
}

}  // namespace
}  // namespace freshgate::net
