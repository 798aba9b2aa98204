// The routes for devices.
#include "proxy/admin/devices.hpp"

#include <algorithm>

#include "core/gateway/gateway.hpp"
#include "policy/document/reader.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"

namespace freshgate::admin {
namespace {

using core::DeviceState;
using core::DeviceView;
using document::quote;
using document::Writer;

// One request looks at no more devices than this, so that a search never holds the loop for long.
constexpr std::size_t max_examined = 10'000;
constexpr std::size_t devices_at_once = 100;

std::optional<std::int64_t> milliseconds(std::optional<core::Duration> span) {
  return span ? std::optional(span->count()) : std::nullopt;
}

void write_summary(Writer& json, const DeviceView& device) {
  json.field("id", device.client_id)
      .field("upstream", device.upstream)
      .field("state", name_of(device.state))
      .field("note", unless_empty(device.note))
      .field("address", unless_empty(device.address))
      .field("protocol", codec::describe(device.version))
      .field("away_ms", milliseconds(device.away_for))
      .field("catching_up_ms", milliseconds(device.catching_up_for))
      .field("stalled", device.stalled)
      .field("full", device.full);
  write_usage(json, "queue", device.stored[0]);
  write_usage(json, "spool", device.stored[1]);
  json.key("unstored").begin_object();
  json.field("queue", device.unstored[0]).field("spool", device.unstored[1]).end_object();
}

// An identity has the issuer, a line break and the subject. RFC 2253 escapes a line break within a name.
void write_certificate(Writer& json, std::string_view names) {
  json.key("certificate");
  const std::size_t end = names.find('\n');
  if (end == std::string_view::npos) {
    json.value(nullptr);
    return;
  }
  json.begin_object()
      .field("issuer", names.substr(0, end))
      .field("subject", names.substr(end + 1))
      .end_object();
}

void write_details(Writer& json, const DeviceView& device) {
  json.field("user_name", device.identity.user_name);
  write_certificate(json, device.identity.certificate);
  json.field("upstream_protocol", device.upstream_version
                                      ? std::optional(codec::describe(*device.upstream_version))
                                      : std::nullopt)
      .field("session_expiry_s", device.session_expiry_s)
      .field("subscription_count", device.subscriptions.size());
  json.key("subscriptions").begin_array();
  for (const core::SubscriptionRecord& subscription : device.subscriptions) {
    if (json.text().size() > page_bytes) break;
    json.begin_object()
        .field("filter", subscription.filter)
        .field("qos", static_cast<int>(subscription.options.qos));
    json.field("pending", subscription.sync == core::Sync::done        ? std::optional<std::string_view>()
                          : subscription.sync == core::Sync::subscribe ? "subscribe"
                                                                       : "unsubscribe");
    json.end_object();
  }
  json.end_array();
}

std::optional<DeviceState> read_state(const Target& target) {
  const auto name = target.text("state");
  if (!name) return std::nullopt;
  for (const DeviceState state : {DeviceState::relaying, DeviceState::holding, DeviceState::cut_off,
                                  DeviceState::parked, DeviceState::gone}) {
    if (name_of(state) == *name) return state;
  }
  throw Refusal(400, R"("state" must be relaying, holding, cut_off, parked or gone, not )" + quote(*name));
}

}  // namespace

DeviceView find_device(Context& context, const Request& request) {
  std::vector<DeviceView> found = context.gateway().devices_named(request.id);
  const auto upstream = request.target.text("upstream");
  if (upstream) std::erase_if(found, [&](const DeviceView& device) { return device.upstream != *upstream; });
  if (found.empty()) {
    throw Refusal(404, "no device has the client id " + quote(request.id) +
                           (upstream ? " on the upstream " + quote(*upstream) : ""));
  }
  if (found.size() > 1) {
    std::string names;
    for (const DeviceView& device : found) names += (names.empty() ? "" : ", ") + quote(device.upstream);
    throw Refusal(
        409, "the client id " + quote(request.id) + " is in use on several upstreams; name one of " + names);
  }
  return std::move(found.front());
}

void list_devices(Context& context, const Request& request, const Reply& reply) {
  const std::string search = request.target.text("search").value_or("");
  const auto state = read_state(request.target);
  const std::size_t limit = page_limit(request.target);
  NameCursor place = read_name_cursor(request.target).value_or(NameCursor{});
  // A device that is gone is only a remembered login.
  const auto wanted = [&](const DeviceView& device) {
    const bool shown = state ? device.state == *state : device.state != DeviceState::gone;
    return shown && device.client_id.find(search) != std::string::npos;
  };

  const core::Gateway& gateway = context.gateway();
  Writer json;
  json.begin_object().key("devices").begin_array();
  std::size_t listed = 0;
  std::size_t examined = 0;
  bool more = false;
  for (bool ended = false; !ended && !more;) {
    const std::vector<DeviceView> devices = gateway.devices(place.first, place.second, devices_at_once);
    ended = devices.size() < devices_at_once;
    for (const DeviceView& device : devices) {
      const bool matches = wanted(device);
      more = examined++ == max_examined || (matches && (listed == limit || json.text().size() > page_bytes));
      if (more) break;
      place = {device.client_id, device.upstream};
      if (!matches) continue;
      write_summary(json.begin_object(), device);
      json.end_object();
      ++listed;
    }
  }
  json.end_array().field("next", more ? std::optional(cursor_text(place.first, place.second)) : std::nullopt);
  reply(Response::json(json.end_object().take()));
}

void get_device(Context& context, const Request& request, const Reply& reply) {
  const DeviceView device = find_device(context, request);
  Writer json;
  write_summary(json.begin_object(), device);
  write_details(json, device);
  reply(Response::json(json.end_object().take()));
}

}  // namespace freshgate::admin
