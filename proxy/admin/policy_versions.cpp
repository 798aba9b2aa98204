// The routes for the versions of the policy: in force, in the file, and kept from earlier.
#include "proxy/admin/context.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/policy_check.hpp"
#include "proxy/admin/policy_file.hpp"
#include "proxy/admin/routes.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

std::optional<std::string> find_text(const std::string& id, const std::string& path,
                                     const PolicyHistory& history) {
  if (const auto file = FoundFile::read(path); file.id() == id) return file.text();
  for (const PolicyHistory::Version& version : history.list()) {
    if (version.id == id) return FoundFile::read(version.file).text();
  }
  return std::nullopt;
}

}  // namespace

void list_policy_versions(Context& context, const Request& /*request*/, const Reply& reply) {
  const config::Loaded& loaded = context.backend.loaded();
  context.run_aside(
      [path = loaded.policy_path, in_force = version_id(loaded.policy_text),
       changing = context.changing_policy, history = context.policy_history()] {
        const auto file = FoundFile::read(path);
        Json kept = Json::array();
        for (const PolicyHistory::Version& version : history.list())
          kept.push_back({{"id", version.id}, {"time_ms", unix_ms(version.time)}, {"bytes", version.bytes}});
        return Response::json({{"in_force", in_force},
                               {"in_file", file.id()},
                               {"file_error", unless_empty(file.error)},
                               {"read_only", why_read_only(path)},
                               {"changing", changing},
                               {"kept", kept}});
      },
      reply);
}

void get_policy_version(Context& context, const Request& request, const Reply& reply) {
  const config::Loaded& loaded = context.backend.loaded();
  if (request.id == version_id(loaded.policy_text))
    return reply(Response::json({{"id", request.id}, {"text", loaded.policy_text}, {"error", nullptr}}));
  context.run_aside(
      [id = request.id, path = loaded.policy_path, history = context.policy_history()] {
        const auto text = find_text(id, path, history);
        if (!text) throw Refusal(404, "no version " + document::quote(id) + " of the policy is kept");
        return Response::json(
            {{"id", id}, {"text", *text}, {"error", check_policy_text(*text, path)["error"]}});
      },
      reply);
}

}  // namespace freshgate::admin
