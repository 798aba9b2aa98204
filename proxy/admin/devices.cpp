// The routes for devices.
#include "proxy/admin/devices.hpp"

#include <algorithm>
#include <set>

#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/device_key.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::admin {
namespace {

using core::DeviceState;
using core::DeviceView;
using document::quote;
using Place = std::pair<std::string, std::string>;  // a client id and an upstream

// One request looks at no more devices than this, so that a search never holds the loop for long.
constexpr std::size_t max_examined = 10'000;
constexpr std::size_t devices_at_once = 100;

std::optional<std::int64_t> milliseconds(std::optional<core::Duration> span) {
  return span ? std::optional(span->count()) : std::nullopt;
}

Json summary_json(const DeviceView& device) {
  return {{"id", device.client_id},
          {"key", device_key(device.client_id)},
          {"upstream", device.upstream},
          {"state", name_of(device.state)},
          {"note", unless_empty(device.note)},
          {"address", unless_empty(device.address)},
          {"protocol", codec::describe(device.version)},
          {"away_ms", milliseconds(device.away_for)},
          {"catching_up_ms", milliseconds(device.catching_up_for)},
          {"stalled", device.stalled},
          {"full", device.full},
          {"queue", usage_json(device.stored[0])},
          {"spool", usage_json(device.stored[1])},
          {"unstored", {{"queue", device.unstored[0]}, {"spool", device.unstored[1]}}}};
}

// An identity has the issuer, a line break and the subject. RFC 2253 escapes a line break within a name.
Json certificate_json(std::string_view names) {
  const std::size_t end = names.find('\n');
  if (end == std::string_view::npos) return nullptr;
  return {{"issuer", names.substr(0, end)}, {"subject", names.substr(end + 1)}};
}

Json details_json(const DeviceView& device) {
  Page subscriptions;
  for (const core::SubscriptionRecord& subscription : device.subscriptions) {
    if (subscriptions.is_full()) break;
    const char* const change = subscription.sync == core::Sync::subscribe ? "subscribe" : "unsubscribe";
    subscriptions.add({{"filter", subscription.filter},
                       {"qos", static_cast<int>(subscription.options.qos)},
                       {"pending", subscription.sync == core::Sync::done ? Json() : Json(change)}});
  }
  Json json = summary_json(device);
  json.update({{"user_name", device.identity.user_name},
               {"certificate", certificate_json(device.identity.certificate)},
               {"upstream_protocol",
                device.upstream_version ? Json(codec::describe(*device.upstream_version)) : Json()},
               {"session_expiry_s", device.session_expiry_s},
               {"subscription_count", device.subscriptions.size()},
               {"subscriptions", subscriptions.take()}});
  return json;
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

// A drop has only the start of a long id, and the key of that start serves while no other id shares it.
std::string id_with_key(const core::Gateway& gateway, std::string_view key) {
  const auto start = util::from_hex(key.substr(0, key.find('-')));
  if (!start) throw Refusal(400, quote(key) + R"( is not the "key" of a device)");
  std::set<std::string> by_start;
  Place place{*start, {}};
  for (std::size_t examined = 0; examined < max_examined; ++examined) {
    const std::vector<DeviceView> next = gateway.devices(place.first, place.second, 1);
    if (next.empty() || !next.front().client_id.starts_with(*start)) break;
    place = {next.front().client_id, next.front().upstream};
    const std::string& id = place.first;
    if (device_key(id) == key) return id;
    if (by_start.size() < 2 && device_key(document::utf8_prefix(id, id_bytes_in_drops)) == key)
      by_start.insert(id);
  }
  if (by_start.empty()) throw Refusal(404, "no device has that client id, which begins " + quote(*start));
  if (by_start.size() > 1)
    throw Refusal(409, "several client ids begin like that; choose from the list of devices");
  return *by_start.begin();
}

std::string read_client_id(const core::Gateway& gateway, const Request& request) {
  const std::string by = request.target.text("by").value_or("id");
  if (by != "id" && by != "key") throw Refusal(400, R"("by" must be id or key, not )" + quote(by));
  return by == "id" ? request.id : id_with_key(gateway, request.id);
}

}  // namespace

DeviceView find_device(Context& context, const Request& request) {
  const core::Gateway& gateway = context.gateway();
  const std::string id = read_client_id(gateway, request);
  std::vector<DeviceView> found = gateway.devices_named(id);
  const auto upstream = request.target.text("upstream");
  if (upstream) std::erase_if(found, [&](const DeviceView& device) { return device.upstream != *upstream; });
  if (found.empty()) {
    throw Refusal(404, "no device has the client id " + quote(id) +
                           (upstream ? " on the upstream " + quote(*upstream) : ""));
  }
  if (found.size() > 1) {
    std::string names;
    for (const DeviceView& device : found) names += (names.empty() ? "" : ", ") + quote(device.upstream);
    throw Refusal(409,
                  "the client id " + quote(id) + " is in use on several upstreams; name one of " + names);
  }
  return std::move(found.front());
}

void list_devices(Context& context, const Request& request, const Reply& reply) {
  const Search search = read_search(request.target);
  const auto state = read_state(request.target);
  const std::size_t limit = page_limit(request.target);
  NameCursor cursor(request.target);
  Place place{cursor.start(), {}};
  // A device that is gone is only a remembered login, listed for those who look for it.
  const auto wanted = [&](const DeviceView& device) {
    const bool shown =
        state ? device.state == *state : device.state != DeviceState::gone || !search.is_empty();
    return shown && search.finds({device.client_id});
  };

  const core::Gateway& gateway = context.gateway();
  Page page;
  std::size_t examined = 0;
  bool more = false;
  for (bool ended = false; !ended && !more;) {
    const std::vector<DeviceView> devices = gateway.devices(place.first, place.second, devices_at_once);
    ended = devices.size() < devices_at_once;
    for (const DeviceView& device : devices) {
      const bool matches = cursor.is_past(device.client_id, device.upstream) && wanted(device);
      more = examined++ == max_examined || (matches && (page.size() == limit || page.is_full()));
      if (more) break;
      place = {device.client_id, device.upstream};
      if (matches) page.add(summary_json(device));
    }
  }
  reply(Response::json(
      {{"devices", page.take()}, {"next", more ? Json(cursor_text(place.first, place.second)) : Json()}}));
}

void get_device(Context& context, const Request& request, const Reply& reply) {
  reply(Response::json(details_json(find_device(context, request))));
}

}  // namespace freshgate::admin
