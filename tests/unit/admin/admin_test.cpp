// The parts of the HTTP server that need no running proxy.
#include <cstdlib>
#include <set>

#include <doctest/doctest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/explain.hpp"
#include "policy/names.hpp"
#include "proxy/admin/access.hpp"
#include "proxy/admin/assets.hpp"
#include "proxy/admin/drop_counts.hpp"
#include "proxy/admin/files.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

using document::Node;
using Names = std::set<std::string>;

int status_of(const std::function<void()>& action) {
  return response_of([&] {
           action();
           return Response{};
         })
      .status;
}

Node member(const Node& object, std::string_view key) {
  for (const Node& candidate : object.members()) {
    if (candidate.key() == key) return candidate;
  }
  object.fail("there is no " + std::string(key));
}

Names query_parameters(const Node& operation, const Node& shared) {
  Names names;
  for (const Node& part : operation.members()) {
    if (part.key() != "parameters") continue;
    for (Node parameter : part.list()) {
      if (const Node first = parameter.members().front(); first.key() == "$ref") {
        parameter = member(shared, first.string().substr(first.string().rfind('/') + 1));
      }
      if (member(parameter, "in").string() == "query") names.insert(member(parameter, "name").string());
    }
  }
  return names;
}

std::string signature(std::string text, const Names& parameters) {
  for (const std::string& name : parameters) text += ' ' + name;
  return text;
}

class Folder {
 public:
  Folder() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  // Fails if anything but the named files is left, such as a temporary one.
  ~Folder() {
    for (const std::string& name : files_) unlink(name.c_str());
    CHECK(rmdir(path_.c_str()) == 0);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string file(const std::string& name) { return files_.emplace_back(path_ + '/' + name); }

 private:
  std::string path_ = "/tmp/freshgate-admin-XXXXXX";
  std::vector<std::string> files_;
};

unsigned mode_of(const std::string& path) {
  struct stat file{};
  REQUIRE(lstat(path.c_str(), &file) == 0);
  return file.st_mode;
}

TEST_CASE("the description has exactly the routes and their parameters") {
  const document::Document description = document::parse(asset("openapi.json").value(), "openapi.json");
  const Node components = member(Node(description), "components");
  Names described;
  for (const Node& path : member(Node(description), "paths").members()) {
    for (const Node& operation : path.members()) {
      std::string method = operation.key();
      for (char& letter : method) letter = static_cast<char>(letter - 'a' + 'A');
      described.insert(signature(method + ' ' + path.key(),
                                 query_parameters(operation, member(components, "parameters"))));
    }
  }
  for (const Route& route : routes()) {
    const std::string served = signature(std::string(route.method) + ' ' + std::string(route.path),
                                         Names(route.parameters.begin(), route.parameters.end()));
    CHECK_MESSAGE(described.erase(served) == 1, served);
  }
  CHECK_MESSAGE(described.empty(), signature("not served:", described));

  const Node schemas = member(components, "schemas");
  Names trial_keys;
  for (const Node& key : member(member(schemas, "Trial"), "properties").members())
    trial_keys.insert(key.key());
  for (const std::string_view key : policy::trial_keys())
    CHECK_MESSAGE(trial_keys.erase(std::string(key)) == 1, std::string(key));
  CHECK(trial_keys == Names{"policy"});

  const std::vector<Node> reasons = member(member(schemas, "Reason"), "enum").list();
  REQUIRE(reasons.size() == policy::drop_reason_count);
  for (std::size_t i = 0; i < reasons.size(); ++i)
    CHECK(reasons[i].string() == std::string(policy::drop_reason_names[i]));
}

TEST_CASE("the dashboard explains every drop reason") {
  for (const std::string_view reason : policy::drop_reason_names) {
    CHECK_MESSAGE(asset("reasons.js")->find("\n  " + std::string(reason) + ": [\"") != std::string_view::npos,
                  std::string(reason));
  }
}

TEST_CASE("a target is split before it is decoded") {
  const Target target = Target::parse("/a%2Fb/c+d%00//?x=1+%2B%26&empty&&y=a=b");
  CHECK(target.segments == std::vector<std::string>{"a/b", {"c+d\0", 4}, "", ""});
  CHECK(target.query == Pairs{{"x", "1 +&"}, {"empty", ""}, {"y", "a=b"}});
  CHECK(Target::parse("/é|[1]?topic=kü/{x}/#").query == Pairs{{"topic", "kü/{x}/#"}});
  CHECK(Target::parse("/é|[1]/../.").segments == std::vector<std::string>{"é|[1]", "..", "."});
  CHECK(Target::parse("//a").segments == std::vector<std::string>{"", "a"});
  CHECK(Target::parse("/").segments == std::vector<std::string>{""});
  for (const char* const wrong :
       {"", "*", "http://host/", "/%", "/%4", "/%zz", "/%-1", "/?a=%", "/?a=1&%61=2"}) {
    CHECK_MESSAGE(status_of([&] { Target::parse(wrong); }) == 400, std::string(wrong));
  }
}

TEST_CASE("a page size is a whole number within bounds") {
  CHECK(page_limit(Target::parse("/")) == 100);
  CHECK(page_limit(Target::parse("/?limit=1000")) == 1000);
  for (const std::string wrong : {"", "0", "1001", "-1", "1.5", "+1", "99999999999999999999"}) {
    CHECK_MESSAGE(status_of([&] { page_limit(Target::parse("/?limit=" + wrong)); }) == 400, wrong);
  }
}

TEST_CASE("a cursor leads to the very next name, however long they are") {
  const auto read = [](const std::string& text) { return NameCursor(Target::parse("/?cursor=" + text)); };
  const std::string huge(65534, 'x');
  const std::vector<std::pair<std::string, std::string>> list = {
      {"a.b&é", "main"},    {"a.b&é", "other"},    {huge.substr(0, 2048), "main"}, {huge + 'a', "main"},
      {huge + 'b', "main"}, {huge + 'b', "other"}, {huge + 'c', "main"},           {"y", "main"}};
  for (std::size_t place = 0; place < list.size(); ++place) {
    const std::string text = cursor_text(list[place].first, list[place].second);
    CHECK(text.size() < 8192);
    NameCursor cursor = read(text);
    for (std::size_t i = 0; i < list.size(); ++i)
      CHECK(cursor.is_past(list[i].first, list[i].second) == (i > place));
  }
  for (const std::string wrong : {"", "61", "6.61", "zz.61"}) CHECK(status_of([&] { read(wrong); }) == 400);
}

TEST_CASE("a preview is text only if it can be read as text") {
  const auto preview = [](const std::string& payload) {
    return util::json_text(
        payload_json(std::string_view(payload).substr(0, preview_bytes + 3), payload.size()));
  };
  CHECK(preview("a\"\n") == R"({"size":3,"encoding":"text","preview":"a\"\n","cut":false})");
  CHECK(preview("\x1b[2J") == R"({"size":4,"encoding":"hex","preview":"1B5B324A","cut":false})");
  CHECK(preview("\xff") == R"({"size":1,"encoding":"hex","preview":"FF","cut":false})");
  const std::string start(preview_bytes - 1, 'x');
  CHECK(preview(start + "€ and more") ==
        R"({"size":267,"encoding":"text","preview":")" + start + R"(","cut":true})");
}

TEST_CASE("only addresses and known names pass as Host") {
  const Access access{.hosts = {"gateway.example"}};
  const std::pair<std::string, int> rows[] = {
      {"127.0.0.1:8383", 200},
      {"192.0.2.7", 200},
      {"[::1]:8383", 200},
      {"LOCALHOST:1", 200},
      {"Gateway.Example.:8383", 200},
      {"other.example", 403},
      {"", 403},
      {"localhost.other.example", 403},
      {"127.0.0.1.other.example", 403},
      {"x.gateway.example", 403},
      {"[", 403},
  };
  for (const auto& row : rows) {
    CHECK_MESSAGE(status_of([&] { access.check_host({.headers = {{"host", row.first}}}); }) == row.second,
                  row.first);
  }
  const std::pair<std::string, std::string> local{"host", "localhost"};
  CHECK(status_of([&] { access.check_host({}); }) == 400);
  CHECK(status_of([&] { access.check_host({.minor_version = 0}); }) == 200);
  CHECK(status_of([&] { access.check_host({.minor_version = 0, .headers = {local, local}}); }) == 400);
}

TEST_CASE("only the whole token passes") {
  const Access access{.token = "0123456789abcdef"};
  const std::pair<std::string, int> rows[] = {
      {"Bearer 0123456789abcdef", 200},
      {"bearer  0123456789abcdef", 200},
      {"Bearer 0123456789abcde", 401},
      {"Bearer 0123456789abcdef0", 401},
      {"Bearer 0123456789abcdeF", 401},
      {"Basic 0123456789abcdef", 401},
      {"0123456789abcdef", 401},
      {"Bearer ", 401},
      {"", 401},
  };
  for (const auto& row : rows) {
    CHECK_MESSAGE(
        status_of([&] { access.check_token({.headers = {{"authorization", row.first}}}); }) == row.second,
        row.first);
  }
}

TEST_CASE("the token is random, private and kept") {
  Folder folder;
  const std::string path = folder.file("admin.token");
  const std::string token = load_token(path);
  CHECK(token.size() == 64);
  CHECK(mode_of(path) == (S_IFREG | 0600));
  CHECK(load_token(path) == token);
  CHECK(load_token(folder.file("other.token")) != token);

  replace_file(path, "a-token-of-the-operator\r\n");
  REQUIRE(chmod(path.c_str(), 0644) == 0);
  CHECK(load_token(path) == "a-token-of-the-operator");
  CHECK(mode_of(path) == (S_IFREG | 0600));
  replace_file(path, std::string(64, '\0'));
  CHECK(load_token(path).size() == 64);
  replace_file(path, "short");
  CHECK_THROWS_WITH(load_token(path), doctest::Contains("delete it to get a new token"));
}

TEST_CASE("a file is replaced behind its link, and keeps its mode") {
  Folder folder;
  const std::string file = folder.file("policy.json");
  const std::string link = folder.file("link.json");
  replace_file(file, "old");
  REQUIRE(chmod(file.c_str(), 0640) == 0);
  REQUIRE(symlink("policy.json", link.c_str()) == 0);
  CHECK(!why_not_replaceable(link));
  replace_file(link, "new");
  CHECK(document::read_file(file) == "new");
  CHECK(mode_of(file) == (S_IFREG | 0640));
  CHECK(S_ISLNK(mode_of(link)));

  const std::string nowhere = folder.file("missing/policy.json");
  CHECK(why_not_replaceable(nowhere));
  CHECK_THROWS_WITH(replace_file(nowhere, "new"), doctest::Contains("missing/policy.json"));
}

TEST_CASE("drop counts keep their total under a bounded number of names") {
  DropCounts counts;
  for (std::size_t i = 0; i < DropCounts::max_rules + 50; ++i) counts.add({.rule = std::to_string(i)});
  counts.add({.rule = "0", .reason = policy::DropReason::purged, .observed = true});
  counts.add({});
  CHECK(counts.rows().size() == DropCounts::max_rules + 2);
  CHECK(counts.rows().at("(other)").dropped.front() == 50);
  CHECK(counts.rows().at("").dropped.front() == 1);
  CHECK(counts.rows().at("0").observed[static_cast<std::size_t>(policy::DropReason::purged)] == 1);
  CHECK(counts.rows().at("0").dropped[static_cast<std::size_t>(policy::DropReason::purged)] == 0);
  CHECK(counts.dropped() == DropCounts::max_rules + 51);
  CHECK(counts.observed() == 1);
}

}  // namespace
}  // namespace freshgate::admin
