// The route that gives the verdict on a described message, under the policy in force or a draft.
#include "policy/explain.hpp"

#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/config/policy_file.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

struct Question {
  std::string body;
  std::shared_ptr<const policy::Policy> policy;
  core::UnixTime now;
  bool clock_trusted = true;
  bool require_sync = false;
  std::string policy_path;
};

// The gateway's own clock counts unless the request says otherwise.
Response answer(const Question& question) {
  const document::Document body = document::parse(question.body, {});
  std::vector<std::string_view> keys = policy::trial_keys();
  keys.emplace_back("policy");
  const document::Object object = document::Node(body).object(keys);
  policy::Trial trial = policy::read_trial(object);
  if (!object.has("clock_trusted")) trial.clock_trusted = question.clock_trusted;
  if (!object.has("require_sync")) trial.require_sync = question.require_sync;

  std::shared_ptr<const policy::Policy> rules = question.policy;
  if (const auto draft = object.find("policy")) {
    const bool as_text = draft->type() == document::Type::string;
    rules = (as_text ? config::read_draft(document::parse(draft->string(), "policy"), question.policy_path)
                     : config::read_draft(*draft, question.policy_path))
                .loaded.policy;
  }
  return Response::json(policy::to_json(policy::explain(*rules, trial, question.now)));
}

// With the key of the request that is at fault, so that a form can show it there.
Response refusal(const std::exception& error, std::string_view field, std::string_view problem) {
  return Response::json({{"error", error.what()}, {"field", field}, {"problem", problem}}, 400);
}

}  // namespace

void post_explain(Context& context, const Request& request, const Reply& reply) {
  const config::Loaded& loaded = context.backend.loaded();
  Question question{request.body,
                    loaded.policy,
                    context.backend.clocks().wall,
                    context.gateway().status().clock_trusted,
                    loaded.config.clock == config::ClockMode::require_sync,
                    loaded.policy_path};
  context.run_aside(
      [question = std::move(question)] {
        try {
          return answer(question);
        } catch (const document::Error& error) {
          const std::string& path = error.place.path;
          if (!error.place.file.empty()) return refusal(error, "policy", error.what());
          return refusal(error, path.substr(0, path.find_first_of(".[")), error.problem);
        } catch (const policy::ImpossibleMessage& error) {
          return refusal(error, error.key, error.what());
        }
      },
      reply);
}

}  // namespace freshgate::admin
