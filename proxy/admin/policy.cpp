// The routes that read, check and replace the policy, and the one that reloads.
#include "policy/policy.hpp"

#include <algorithm>

#include "proxy/admin/context.hpp"
#include "proxy/admin/files.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/admin/policy_file.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"

namespace freshgate::admin {
namespace {

// One PUT. The worker and the loop take turns with it.
struct Change {
  std::string path;
  std::string text_in_force;
  std::string bytes;  // as sent
  bool overwrite = false;
  std::optional<std::string> seen_in_file;  // the version that may be replaced; "none" for no readable file
  PolicyHistory history;
  FoundFile old_file;

  bool may_replace_old_file() const {
    const auto text = old_file.text();
    return overwrite || text == text_in_force || text == policy_text_of(bytes) ||
           seen_in_file == old_file.id().value_or("none");
  }
};

// On the worker. Answers 200 if the file now holds the new policy.
Response write_change(Change& change) {
  const Json findings = check_policy_text(change.bytes, change.path);
  if (findings.contains("error")) return Response::json(findings, 422);
  if (const auto problem = why_read_only(change.path)) throw Refusal(409, *problem);
  change.old_file = FoundFile::read(change.path);
  if (!change.may_replace_old_file()) {
    const std::string problem =
        change.path +
        " has been changed since it was loaded; reload to take that edit, or overwrite it on purpose";
    return Response::json({{"error", problem}, {"changed_on_disk", true}}, 409);
  }
  if (const auto text = change.old_file.text()) change.history.keep(*text);
  replace_file(change.path, change.bytes);
  return {};
}

// On the worker.
Response undo_change(const Change& change, const std::string& cause) {
  // Someone else's newer edit is not ours to undo.
  const bool undone = change.old_file.bytes && FoundFile::read(change.path).bytes == change.bytes;
  try {
    if (undone) replace_file(change.path, *change.old_file.bytes);
  } catch (const std::runtime_error& error) {
    throw Refusal(500, "the reload failed (" + cause +
                           "), and the old policy file could not be put back: " + error.what());
  }
  throw Refusal(
      409, (undone ? "the reload failed, so the policy file is as it was: " : "the reload failed: ") + cause);
}

Response reloaded(const config::Loaded& loaded, const ReloadResult& result) {
  return Response::json({{"etag", entity_tag(loaded.policy_text)},
                         {"rules", loaded.policy->rules().size()},
                         {"tests", loaded.policy_tests},
                         {"warnings", sentences_json(result.warnings)}});
}

void reload_then(Context& context, std::function<void(const ReloadResult&)> done) {
  context.backend.reload(
      [alive = context.weak_from_this(), done = std::move(done)](const ReloadResult& result) {
        if (!alive.expired()) done(result);
      });
}

void put_in_force(Context& context, const std::shared_ptr<Change>& change, const Reply& finish) {
  reload_then(context, [&context, change, finish](const ReloadResult& result) {
    const config::Loaded& loaded = context.backend.loaded();
    if (result.error.empty() && policy_text_of(change->bytes) == loaded.policy_text) {
      log::info("policy replaced by request", {{"file", change->path}});
      Response response = reloaded(loaded, result);
      response.headers.emplace_back("ETag", entity_tag(loaded.policy_text));
      return finish(std::move(response));
    }
    const std::string cause = result.error.empty()
                                  ? "it brought another policy into force, as the files were edited meanwhile"
                                  : result.error;
    context.run_aside([change, cause] { return undo_change(*change, cause); }, finish);
  });
}

}  // namespace

void get_policy(Context& context, const Request& /*request*/, const Reply& reply) {
  const std::string& text = context.backend.loaded().policy_text;
  reply({200, "application/json", text, {{"ETag", entity_tag(text)}}});
}

void put_policy(Context& context, const Request& request, const Reply& reply) {
  const config::Loaded& loaded = context.backend.loaded();
  const auto change = std::make_shared<Change>(Change{
      loaded.policy_path, loaded.policy_text, request.body, request.target.flag("overwrite").value_or(false),
      request.target.text("in_file"), context.policy_history()});
  const std::string tag = entity_tag(loaded.policy_text);
  // A proxy in front that compresses makes the tag weak.
  const auto is_current = [&](const std::string& given) {
    return given == "*" || given == tag || given == "W/" + tag;
  };
  if (!request.if_match.empty() && std::ranges::none_of(request.if_match, is_current)) {
    throw Refusal(412, "the policy has been changed since you read it; read it again and repeat your edit");
  }
  if (context.changing_policy) throw Refusal(409, "another change of the policy is under way");

  context.changing_policy = true;
  const Reply finish = [&context, reply](Response response) {
    context.changing_policy = false;
    reply(std::move(response));
  };
  context.run_aside([change] { return write_change(*change); },
                    [&context, change, finish](Response written) {
                      if (written.status != 200) return finish(std::move(written));
                      put_in_force(context, change, finish);
                    });
}

void check_policy(Context& context, const Request& request, const Reply& reply) {
  context.run_aside(
      [bytes = request.body, path = context.backend.loaded().policy_path] {
        Json findings = check_policy_text(bytes, path);
        findings["read_only"] = why_read_only(path);
        return Response::json(findings, findings.contains("error") ? 422 : 200);
      },
      reply);
}

void post_reload(Context& context, const Request& /*request*/, const Reply& reply) {
  reload_then(context, [&context, reply](const ReloadResult& result) {
    reply(result.error.empty() ? reloaded(context.backend.loaded(), result)
                               : Response::error(422, result.error));
  });
}

}  // namespace freshgate::admin
