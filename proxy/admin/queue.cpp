// The routes for a device's queue and spool.
#include <algorithm>

#include "core/gateway/gateway.hpp"
#include "policy/judge.hpp"
#include "policy/names.hpp"
#include "proxy/admin/devices.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"
#include "proxy/store/database.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {
namespace {

using core::DeviceView;
using core::Direction;
using document::quote;

constexpr auto stage_names = policy::words("waiting", "sent", "released");

// The store has the rule and the deadline of a message's arrival. The gateway judges it again whenever it
// looks at it, so a true countdown must do the same.
struct Judge {
  void bring_up_to_date(core::Message& message) const {
    if (message.origin == core::Origin::notice) return;
    const policy::Verdict verdict = policy::judge(
        *rules,
        {client_id, message.topic, message.payload, codec::Properties(message.properties), message.retain},
        message.arrival(require_sync));
    message.rule = verdict.rule == nullptr ? "" : verdict.rule->name;
    if (verdict.rule != nullptr && verdict.rule->mode == policy::Mode::observe) {
      message.deadline = verdict.own_lifetime ? message.arrived + *verdict.own_lifetime : core::never;
      message.deadline_reason = policy::DropReason::expired;
      return;
    }
    if (verdict.lifetime && message.arrived + verdict.lifetime->remaining < message.deadline) {
      message.deadline = message.arrived + verdict.lifetime->remaining;
      message.deadline_reason = verdict.lifetime->reason;
    }
    // This also knows of spool_for, and of time that passed while the machine was off.
    message.deadline = std::min(message.deadline, message.progress.due);
  }

  std::shared_ptr<const policy::Policy> rules;
  std::string client_id;
  bool require_sync = false;
};

Json message_json(const core::Message& message, core::Instant now) {
  const auto remaining = remaining_ms(message.deadline, now);
  return {{"sequence", message.key.sequence},
          {"topic", message.topic},
          {"qos", static_cast<int>(message.qos)},
          {"retain", message.retain},
          {"rule", unless_empty(message.rule)},
          {"command", message.progress.command},
          {"stage", stage_names[static_cast<std::size_t>(message.progress.stage)]},
          {"arrived_ms", unix_ms(message.arrived_wall)},
          {"age_ms", (now - message.arrived).count()},
          {"remaining_ms", remaining},
          {"deadline_reason", remaining ? std::optional(name_of(message.deadline_reason)) : std::nullopt},
          {"payload", payload_json(message.payload, message.payload.size())}};
}

Response queue_page(const store::LanePage& page, const core::Usage& total, std::size_t unstored,
                    core::Instant now) {
  Page messages;
  std::size_t count = 0;
  while (count < page.messages.size() && !messages.is_full())
    messages.add(message_json(page.messages[count++], now));
  const bool more = count > 0 && (page.more || count < page.messages.size());
  return Response::json(
      {{"messages", messages.take()},
       {"next", more ? Json(std::to_string(page.messages[count - 1].key.sequence)) : Json()},
       {"total", usage_json(total)},
       {"unstored", unstored}});
}

Direction read_direction(const Target& target) {
  const std::string name = target.text("direction").value_or("to_device");
  if (name == "to_device") return Direction::to_device;
  if (name == "from_device") return Direction::from_device;
  throw Refusal(400, R"("direction" must be to_device or from_device, not )" + quote(name));
}

}  // namespace

void list_queue(Context& context, const Request& request, const Reply& reply) {
  const Direction direction = read_direction(request.target);
  const auto lane = static_cast<std::size_t>(direction);
  const std::uint64_t cursor = request.target.number("cursor", 0, INT64_MAX).value_or(0);
  const std::size_t limit = page_limit(request.target);
  const DeviceView device = find_device(context, request);
  const store::LaneListing listing{.session = device.id,
                                   .direction = direction,
                                   .after = std::max(cursor + 1, device.void_before[lane]) - 1,
                                   .limit = limit};
  const auto page = std::make_shared<store::LanePage>();
  const config::Loaded& loaded = context.backend.loaded();
  const Judge judge{loaded.policy, device.client_id, loaded.config.clock == config::ClockMode::require_sync};
  const auto work = [page, listing, judge](store::Database& database) {
    *page = database.list_lane(listing);
    for (core::Message& message : page->messages) judge.bring_up_to_date(message);
  };
  context.read_store(reply, work,
                     [&context, reply, page, total = device.stored[lane], unstored = device.unstored[lane]] {
                       // Not Context::gateway(): the store may be about to hand the gateway an outcome.
                       reply(queue_page(*page, total, unstored, context.backend.gateway().now()));
                     });
}

void purge_queue(Context& context, const Request& request, const Reply& reply) {
  const Direction direction = read_direction(request.target);
  const DeviceView device = find_device(context, request, Intent::change);
  const core::Sequence before = std::min(request.target.number("before", 0, INT64_MAX).value_or(UINT64_MAX),
                                         context.gateway().next_number());
  const core::MessageKey first{device.id, direction, device.void_before[core::index_of(direction)]};
  // Stored messages are counted before the purge, which erases some of them at once.
  const auto stored = std::make_shared<std::uint64_t>(0);
  const auto count = [stored, first, before](store::Database& database) {
    *stored = database.count_in_lane(first, before);
  };
  context.read_store(reply, count, [&context, reply, stored, first, before, name = device.client_id] {
    const std::uint64_t purged =
        *stored + context.gateway().purge(first.session, first.direction, context.backend.clocks(), before);
    context.confirm(reply, {{"purged", purged}}, [name, first, purged] {
      log::info("purged by request", {{"device", name},
                                      {"direction", policy::direction_names[core::index_of(first.direction)]},
                                      {"messages", purged}});
    });
  });
}

}  // namespace freshgate::admin
