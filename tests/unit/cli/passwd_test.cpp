// What `passwd` changes in a file, and what it leaves.
#include "proxy/cli/passwd.hpp"

#include <doctest/doctest.h>

#include "tests/unit/config/folder.hpp"

using namespace freshgate;

namespace {

std::string changed(const std::string& text, const std::optional<std::string>& hash) {
  return cli::with_password({"passwd", text}, "pump", hash);
}

}  // namespace

TEST_CASE("only the user's own lines change") {
  CHECK(changed("", "$new") == "pump:$new\n");
  CHECK(changed("gate:$a", "$new") == "gate:$a\npump:$new\n");
  CHECK(changed("# pump:\r\npump:$a\r\npump2:$b\r\n", "$new") == "# pump:\r\npump:$new\r\npump2:$b\r\n");
  CHECK(changed("pump:$a\ngate:$b\npump :$c\n", "$new") == "pump:$new\ngate:$b\n");
  CHECK(changed("pump:$a\r\ngate:$b\r\npump:$c", std::nullopt) == "gate:$b\r\n");
}

TEST_CASE("a slip of the file's or the user's name changes nothing") {
  using config::testing::error_of;
  CHECK(error_of([] { changed("gate:$a\n", std::nullopt); }) == R"(passwd: there is no user "pump")");
  for (const char* other :
       {"user gate\ntopic $SYS/#\n", R"({"$schema": "x"})", "address a.example:1883\ntopic #"})
    CHECK(error_of([&] { changed(other, "$new"); }).starts_with("passwd: this is not a password file"));
}
