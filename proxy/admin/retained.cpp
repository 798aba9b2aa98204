// The routes for the last values of state topics, and a site's retained messages.
#include "codec/topic.hpp"
#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"
#include "util/document/reader.hpp"

namespace freshgate::admin {

void list_retained(Context& context, const Request& request, const Reply& reply) {
  const auto filter = read_topic(request.target);
  const Search search = read_search(request.target);
  NameCursor cursor(request.target);
  const std::size_t limit = page_limit(request.target);
  const core::Gateway& gateway = context.gateway();

  Page page;
  std::string place;
  bool more = false;
  gateway.visit_state_values([&](const core::StateValue& value) {
    if (!cursor.is_past(value.topic, value.upstream)) return true;
    if (value.deadline <= gateway.now() || (filter && !codec::topic_matches(*filter, value.topic)))
      return true;
    if (!search.finds({}, value.topic)) return true;
    more = page.size() == limit || page.is_full();
    if (more) return false;
    place = cursor_text(value.topic, value.upstream);
    page.add({{"topic", value.topic},
              {"upstream", value.upstream},
              {"retained_by", value.retainer == core::Retainer::none
                                  ? Json()
                                  : Json(value.retainer == core::Retainer::device ? "device" : "broker")},
              {"sender", value.sender.empty() ? Json() : Json(value.sender)},
              {"qos", static_cast<int>(value.qos)},
              {"arrived_ms", unix_ms(value.arrived_wall)},
              {"age_ms", (gateway.now() - value.arrived).count()},
              {"remaining_ms", remaining_ms(value.deadline, gateway.now())},
              {"payload", payload_json(value.payload, value.payload.size())}});
    return true;
  });
  reply(Response::json({{"values", page.take()}, {"next", more ? Json(place) : Json()}}));
}

// The topic is in the body, because it can be too long for a request's head.
void clear_retained(Context& context, const Request& request, const Reply& reply) {
  std::string topic;
  std::string upstream;
  try {
    const document::Document body = document::parse(request.body, {});
    const document::Object object = document::Node(body).object({"topic", "upstream"});
    topic = object.require("topic").string();
    upstream = object.require("upstream").string();
  } catch (const document::Error& error) {
    throw Refusal(400, error.what());
  }
  if (!context.gateway().clear_state_value(upstream, topic, context.backend.clocks()))
    return reply(Response::json({{"cleared", false}}));
  context.confirm(reply, {{"cleared", true}}, [topic, upstream] {
    log::info("state value cleared by request", {{"topic", topic}, {"upstream", upstream}});
  });
}

}  // namespace freshgate::admin
