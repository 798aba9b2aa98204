// The key `control`.
#include "proxy/config/control.hpp"

#include "tests/unit/orders/keys.hpp"

namespace freshgate::config {
namespace {

struct ControlFiles {
  Loaded with(const std::string& control, const std::string& login = R"("login": {"client_id": "g"}, )",
              const std::string& more = "") {
    return load(Source{
        .file = folder.write("freshgate.json", R"({"upstreams": [{"name": "a", "urls": ["mqtt://b"], )" +
                                                   login + R"("control": )" + control + "}" + more + "]}")});
  }
  template <class... Texts>
  bool refuses(const std::string& words, const Texts&... texts) {
    const std::string error = testing::error_of([&] { with(texts...); });
    CAPTURE(error);
    return error.find(words) != std::string::npos;
  }

  testing::Folder folder;
};

TEST_CASE_FIXTURE(ControlFiles, "control needs a login and a topic of its own") {
  CHECK(with(R"({"topic": "f/7"})").warnings.empty());
  CHECK(refuses(R"(it needs "login")", R"({"topic": "f/7"})", ""));
  CHECK(refuses("wildcard", R"({"topic": "f/+"})"));
  CHECK(refuses("leave out the /", R"({"topic": "f/7/"})"));
  CHECK(refuses("leave out /status", R"({"topic": "f/7/status"})"));
  CHECK(refuses(
      "only one upstream", R"({"topic": "f"})", R"("login": {"client_id": "g"}, "clients": "a*", )",
      R"(, {"name": "b", "urls": ["mqtt://c"], "login": {"client_id": "g"}, "control": {"topic": "f"}})"));
}

TEST_CASE_FIXTURE(ControlFiles,
                  "trusted keys are read at once, and a reload can change them but not the topic") {
  folder.write("a.pub", orders::testing::public_pem);
  const Loaded trusting = with(R"({"topic": "f", "trusted_keys": "a.pub"})");
  CHECK(trusting.trusted_keys.size() == 1);
  CHECK(trusting.warnings.at(0).starts_with("no order can replace the policy"));
  CHECK(refuses("b.pub", R"({"topic": "f", "trusted_keys": ["a.pub", "b.pub"]})"));
  CHECK(
      changes_needing_restart(trusting.config, with(R"({"topic": "f", "trusted_keys": []})").config).empty());
  CHECK(changes_needing_restart(trusting.config, with(R"({"topic": "g"})").config) ==
        std::vector<std::string>{"upstreams[].control.topic"});
}

}  // namespace
}  // namespace freshgate::config
