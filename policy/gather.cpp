// The top level of a policy document, and what an included one inherits.
#include "policy/gather.hpp"

#include <deque>

#include "policy/read_choice.hpp"
#include "policy/read_rule.hpp"

namespace freshgate::policy {
namespace {

using document::Node;

constexpr std::size_t max_rules = 5000;

class Gatherer {
 public:
  struct Scope {
    Includes::Chain chain;
    Inheritance inheritance;
    Mode mode = Mode::enforce;
    bool is_ready = false;
  };

  Gatherer(Includes& includes, Gathered& result) : includes_(includes), result_(result) {}

  void add_document(const Node& node, Scope scope) {
    const document::Object object =
        node.object({"$schema", "description", "mode", "defaults", "rules", "include", "tests"});
    for (const std::string_view key : {"$schema", "description"}) {
      if (const auto text = object.find(key)) text->string();
    }
    read_choice(object, "mode", mode_names, scope.mode);
    if (scope.chain.empty()) result_.mode = scope.mode;
    if (const auto defaults = object.find("defaults"))
      scope.inheritance.defaults.insert(scope.inheritance.defaults.begin(), &shared_.emplace_back(*defaults));
    if (const auto rules = object.find("rules")) add_rules(*rules, scope);
    if (const auto tests = object.find("tests"); tests && !scope.is_ready) {
      for (const Node& test : tests->list()) result_.tests.push_back(test);
    }
    const auto include = object.find("include");
    const bool is_empty_list = include && include->type() == document::Type::array && include->list().empty();
    if (include && !is_empty_list) {
      for (const Node& entry : include->one_or_more()) add_included(entry, scope);
    } else if (!object.has("rules")) {
      result_.without_rules.push_back(node);
    }
  }

  void warn_of_untaken_keys() {
    for (const SharedKeys& keys : shared_) {
      for (const Node& key : keys.untaken())
        result_.warnings.push_back(key.describe("has no effect: no command rule takes this from here"));
    }
  }

 private:
  void add_rules(const Node& list, const Scope& scope) {
    const std::vector<Node> nodes = list.list();
    if (result_.rules.size() + nodes.size() > max_rules)
      list.fail("a policy can have at most " + std::to_string(max_rules) + " rules");
    for (const Node& node : nodes) {
      result_.rules.push_back(read_rule(RuleKeys(node, scope.inheritance), scope.mode, result_.warnings));
      result_.rule_nodes.push_back(node);
      std::size_t inherited = 0;
      for (const SharedKeys& keys : shared_) inherited += keys.bytes_taken();
      if (inherited > document::max_document_bytes) {
        node.fail(R"(copied into each rule, "defaults" and "set" come to more than )" +
                  document::format_size(document::max_document_bytes));
      }
    }
  }

  void add_included(const Node& entry, Scope scope) {
    Node name = entry;
    std::optional<Node> overrides;
    if (entry.type() == document::Type::object) {
      const document::Object object = entry.object({"policy", "set", "description"});
      if (const auto description = object.find("description")) description->string();
      name = object.require("policy");
      overrides = object.find("set");
    }
    const Includes::Included* included = includes_.open(name, scope.chain);
    if (included == nullptr) {
      result_.warnings.push_back(entry.describe("has no effect: this policy is already included"));
      return;
    }
    if (overrides) scope.inheritance.overrides.push_back(&shared_.emplace_back(*overrides));
    scope.chain.push_back(included->name);
    scope.is_ready = included->is_ready;
    add_document(Node(included->document), std::move(scope));
  }

  Includes& includes_;
  Gathered& result_;
  std::deque<SharedKeys> shared_;
};

}  // namespace

Gathered gather(const Node& policy, Includes& includes) {
  Gathered result;
  Gatherer gatherer(includes, result);
  gatherer.add_document(policy, {});
  gatherer.warn_of_untaken_keys();
  return result;
}

}  // namespace freshgate::policy
