// The hash, the timer heap, and text on its way out.
#include <array>
#include <limits>
#include <map>
#include <random>

#include <doctest/doctest.h>

#include "util/document/utf8.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/text.hpp"
#include "util/timer_heap.hpp"

namespace freshgate::util {
namespace {

TEST_CASE("the hash is FNV-1a") {
  CHECK(Hash32().add("foobar").value() == 0xBF9CF968);
  CHECK(Hash64().add("foo").add("bar").value() == 0x85944171F73967E8);
  CHECK(Hash32().add("\xFF").value() == Hash32().mix(255).value());
}

TEST_CASE("the timer heap always knows the earliest deadline") {
  struct Owner : TimerHook {};
  std::array<Owner, 40> owners;
  TimerHeap<Owner, unsigned> heap;
  std::map<const Owner*, unsigned> expected;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int step = 0; step < 2000; ++step) {
    Owner& owner = owners[random() % owners.size()];
    const auto deadline = static_cast<unsigned>(random() % 50);
    if (step % 3 == 0) {
      heap.schedule(owner, deadline);
      expected[&owner] = deadline;
    } else if (step % 3 == 1) {
      heap.schedule_no_later_than(owner, deadline);
      unsigned& known = expected.try_emplace(&owner, deadline).first->second;
      known = std::min(known, deadline);
    } else {
      Owner& leaving = step % 2 == 0 ? owner : *heap.earliest().owner;
      heap.remove(leaving);
      expected.erase(&leaving);
    }
    REQUIRE(owner.is_scheduled() == expected.contains(&owner));
    REQUIRE(heap.empty() == expected.empty());
    if (heap.empty()) continue;
    REQUIRE(heap.earliest().deadline == expected.at(heap.earliest().owner));
    REQUIRE(
        std::ranges::none_of(expected, [&](auto entry) { return entry.second < heap.earliest().deadline; }));
  }
}

TEST_CASE("hexadecimal goes both ways") {
  CHECK(to_hex(std::string("\x0A\xFF")) == "0AFF");
  CHECK(to_hex(std::array<unsigned char, 2>{0x0A, 0xFF}, Letters::lower) == "0aff");
  CHECK(from_hex("0aFF") == "\x0A\xFF");
  for (const char* wrong : {"0", "0g", "-1", "+1", "0a "}) CHECK(!from_hex(wrong));
}

TEST_CASE("JSON keeps its order and survives any bytes") {
  CHECK(json_text({{"s", "a\"\\\n\x7F\xC2\x9B\xFF"},
                   {"n", std::numeric_limits<std::int64_t>::min()},
                   {"none", unless_empty("")},
                   {"list", Json::array({true, unless_empty("a")})}}) ==
        R"({"s":"a\"\\\n\u007f\u009b\ufffd","n":-9223372036854775808,"none":null,"list":[true,"a"]})");
}

TEST_CASE("each byte that is not UTF-8 is replaced in a string") {
  // Overlong, a surrogate, beyond U+10FFFF, cut short.
  for (const std::string_view bad :
       {"\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82"}) {
    std::string expected = "\"";
    for (std::size_t i = 0; i < bad.size(); ++i) expected += "\\ufffd";
    CHECK(document::json_string(bad) == expected + "\"");
  }
  CHECK(document::json_string("é€😀\x7F\xE2\x80\xA8") == R"("é€😀\u007f\u2028")");
}

}  // namespace
}  // namespace freshgate::util
