// The route that finds stored commands by their id. A command can wait for longer than the journal keeps its
// story.
#include <map>
#include <memory>

#include "core/gateway/gateway.hpp"
#include "policy/judge.hpp"
#include "policy/reply.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/store/database.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::admin {
namespace {

constexpr std::size_t max_commands_found = 10'000;

// The store's thread and the loop take turns with it.
struct IdSearch {
  // As its story would have it.
  std::string id_of(const core::Message& command) const {
    const auto owner = client_ids.find(command.key.session);
    const policy::Message message{owner == client_ids.end() ? std::string_view() : owner->second,
                                  command.topic, command.payload, codec::Properties(command.properties),
                                  command.retain};
    policy::ScannedMessage scanned = rules->scan(message);
    const policy::Verdict verdict = policy::judge(*rules, scanned, command.arrival(false));
    const policy::Rule* rule = verdict.rule;
    if (!verdict.id.empty() || rule == nullptr || !rule->reply || !rule->reply->command_id.source)
      return verdict.id;
    return policy::command_id_in(*rule->reply, scanned);
  }

  void read_more(store::Database& database) {
    const store::CommandPage page = database.list_commands(next_row.value());
    next_row = page.next_row;
    for (const core::Message& command : page.commands) {
      const std::string id = id_of(command);
      if (!id.empty() && as_journaled(id) == as_journaled(wanted))
        numbers.push_back(command.number == 0 ? command.key.sequence : command.number);
    }
  }

  static std::string_view as_journaled(std::string_view id) {
    return document::utf8_prefix(id, core::max_story_text);
  }

  std::string wanted;
  std::shared_ptr<const policy::Policy> rules;
  std::map<core::SessionId, std::string> client_ids;  // only if the rules ask for them
  std::optional<std::int64_t> next_row = 0;
  std::vector<core::Sequence> numbers;
};

// The store commits between two rounds.
void search_on(Context& context, const std::shared_ptr<IdSearch>& search, const Reply& reply) {
  context.read_store(
      reply, [search](store::Database& database) { search->read_more(database); },
      [&context, search, reply] {
        if (search->numbers.size() > max_commands_found) {
          return reply(Response::error(
              409, "more than " + std::to_string(max_commands_found) + " stored commands have this id"));
        }
        if (search->next_row) return search_on(context, search, reply);
        reply(Response::json({{"numbers", search->numbers}}));
      });
}

}  // namespace

void find_stored_commands(Context& context, const Request& request, const Reply& reply) {
  const auto id = request.target.text("id");
  if (!id) throw Refusal(400, R"(give the command's "id")");
  const auto search = std::make_shared<IdSearch>(IdSearch{*id, context.backend.loaded().policy});
  if (search->rules->tells_clients_apart()) {
    for (core::DeviceView& device : context.gateway().devices({}, {}, 0, SIZE_MAX))
      search->client_ids.emplace(device.id, std::move(device.client_id));
  }
  search_on(context, search, reply);
}

}  // namespace freshgate::admin
