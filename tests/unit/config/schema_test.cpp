// Keeps schemas/config.schema.json and docs/configuration.md in step with the parser.
#include <set>

#include <doctest/doctest.h>

#include "proxy/config/parse.hpp"
#include "tests/unit/config/support.hpp"

namespace freshgate::config {
namespace {

using document::Node;
using document::Type;
using document::Value;
using Names = std::set<std::string>;

// One of each object, with only what is required.
constexpr const char* skeleton = R"({
  "listeners": [{"url": "mqtts://0.0.0.0", "tls": {"cert": "c", "key": "k"}}],
  "upstreams": [{"urls": ["mqtts://b"], "tls": {}, "login": {"client_id": "g"}, "bridge": [{"filter": "#"}],
                 "control": {"topic": "t"}}],
  "access": {},
  "admin": {"tls": {"cert": "c", "key": "k"}}, "limits": {}, "journal": {}, "log": {}})";

const Value* find(const Value& object, std::string_view key) {
  for (const Value& member : object.children) {
    if (member.key == key) return &member;
  }
  return nullptr;
}

class Prober {
 public:
  // `object` is the part of the skeleton that `schema` describes.
  void check_object(const Value& schema, Value& object) {
    Names keys;
    for (const Value& property : find(schema, "properties")->children) keys.insert(property.key);
    CHECK(names_offered(object, {.type = Type::null, .key = "no such key"}) == keys);

    const Value* required = find(schema, "required");
    for (const Value& member : std::vector(object.children)) {
      bool is_required = false;
      for (const Value& name : required ? required->children : std::vector<Value>())
        is_required |= name.text == member.key;
      CAPTURE(member.key);
      CHECK(outcome_without(object, member.key).ends_with("is missing") == is_required);
    }
    for (const Value& property : find(schema, "properties")->children) check_property(property, object);
  }

  Value& root() { return sample_.root; }
  int properties_seen = 0;

 private:
  void check_property(const Value& schema, Value& object) {
    CAPTURE(schema.key);
    ++properties_seen;
    CHECK(find(schema, "description") != nullptr);
    CHECK(manual_.find("`" + schema.key + "`") != std::string::npos);
    if (const Value* fallback = find(schema, "default")) {
      CHECK(outcome_with(object, {.type = fallback->type, .key = schema.key, .text = fallback->text}) ==
            outcome());
    }
    if (const Value* choices = find(schema, "enum")) {
      Names names;
      for (const Value& choice : choices->children) names.insert(choice.text);
      CHECK(names_offered(object, {.type = Type::string, .key = schema.key, .text = "?"}) == names);
    }
    if (const Value* minimum = find(schema, "minimum")) {
      const std::string range = "from " + minimum->text + " to " + find(schema, "maximum")->text + ",";
      CHECK(outcome_with(object, {.type = Type::number, .key = schema.key, .text = "-1"}).find(range) !=
            std::string::npos);
    }

    const Value* items = find(schema, "items");
    const Value& inner = items != nullptr ? *items : schema;
    if (find(inner, "properties") == nullptr) return;
    auto* part = const_cast<Value*>(find(object, schema.key));
    REQUIRE(part != nullptr);
    check_object(inner, items != nullptr ? part->children[0] : *part);
  }

  std::string outcome() {
    try {
      return testing::dump(parse_config(Node(sample_).object(top_level_keys()), "/etc"));
    } catch (const document::Error& error) {
      offered_ = {error.valid_names.begin(), error.valid_names.end()};
      return error.problem;
    }
  }

  std::string outcome_with(Value& object, const Value& member) {
    object.children.push_back(member);
    std::string result = outcome();
    object.children.pop_back();
    return result;
  }

  std::string outcome_without(Value& object, const std::string& key) {
    const std::vector<Value> whole = object.children;
    std::erase_if(object.children, [&](const Value& member) { return member.key == key; });
    std::string result = outcome();
    object.children = whole;
    return result;
  }

  Names names_offered(Value& object, const Value& wrong) {
    offered_.clear();
    outcome_with(object, wrong);
    return offered_;
  }

  document::Document sample_ = document::parse(skeleton, "");
  std::string manual_ = document::read_file(FRESHGATE_SOURCE_DIR "/docs/configuration.md");
  Names offered_;
};

TEST_CASE("the schema has the parser's keys, choices, ranges and defaults, and the manual has every key") {
  const document::Document schema = document::parse_file(FRESHGATE_SOURCE_DIR "/schemas/config.schema.json");
  Prober prober;
  prober.check_object(schema.root, prober.root());
  CHECK(prober.properties_seen > 50);
}

}  // namespace
}  // namespace freshgate::config
