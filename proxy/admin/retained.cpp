// The route for the last values of state topics.
#include "codec/topic.hpp"
#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"

namespace freshgate::admin {

void list_retained(Context& context, const Request& request, const Reply& reply) {
  const auto filter = read_topic(request.target);
  const auto after = read_name_cursor(request.target);
  const std::size_t limit = page_limit(request.target);
  const core::Gateway& gateway = context.gateway();

  document::Writer json;
  json.begin_object().key("values").begin_array();
  std::size_t listed = 0;
  std::string place;
  bool more = false;
  gateway.visit_state_values([&](const core::StateValue& value) {
    if (after && std::tie(value.topic, value.upstream) <= std::tie(after->first, after->second)) return true;
    if (value.deadline <= gateway.now() || (filter && !codec::topic_matches(*filter, value.topic)))
      return true;
    more = listed++ == limit || json.text().size() > page_bytes;
    if (more) return false;
    place = cursor_text(value.topic, value.upstream);
    json.begin_object()
        .field("topic", value.topic)
        .field("upstream", value.upstream)
        .field("qos", static_cast<int>(value.qos))
        .field("arrived_ms", unix_ms(value.arrived_wall))
        .field("age_ms", (gateway.now() - value.arrived).count())
        .field("remaining_ms", remaining_ms(value.deadline, gateway.now()));
    write_payload(json, value.payload, value.payload.size());
    json.end_object();
    return true;
  });
  json.end_array().field("next", more ? std::optional(place) : std::nullopt);
  reply(Response::json(json.end_object().take()));
}

}  // namespace freshgate::admin
