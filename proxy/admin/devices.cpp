// The routes for devices.
#include "proxy/admin/devices.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include <fmt/core.h>

#include "core/gateway/gateway.hpp"
#include "proxy/admin/context.hpp"
#include "proxy/admin/device_key.hpp"
#include "proxy/admin/listing.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"
#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::admin {
namespace {

using core::DeviceState;
using core::DeviceView;
using document::quote;

// In the list of devices.
struct Place {
  static Place of(const DeviceView& device) { return {device.client_id, device.upstream, device.id}; }
  std::vector<DeviceView> next(const core::Gateway& gateway, std::size_t count) const {
    return gateway.devices(client_id, upstream, session, count);
  }
  // All but the client id, as text in the same order.
  std::string rest() const { return upstream + '\0' + fmt::format("{:016x}", session); }

  std::string client_id;
  std::string upstream;
  core::SessionId session = 0;
};

// One request looks at no more devices than this, so that a search never holds the loop for long.
constexpr std::size_t max_examined = 10'000;
constexpr std::size_t devices_at_once = 100;

std::optional<std::int64_t> milliseconds(std::optional<core::Duration> span) {
  return span ? std::optional(span->count()) : std::nullopt;
}

Json summary_json(const DeviceView& device) {
  std::optional<std::string_view> user_name = device.identity.user_name;
  if (user_name) user_name = document::utf8_prefix(*user_name, id_bytes_in_drops);
  return {{"id", device.client_id},
          {"key", device_key(device.client_id)},
          {"upstream", device.upstream},
          {"session", device.id},
          {"shares_id", device.has_namesakes},
          {"user_name", user_name},
          {"state", name_of(device.state)},
          {"note", unless_empty(device.note)},
          {"address", unless_empty(device.address)},
          {"protocol", codec::describe(device.version)},
          {"away_ms", milliseconds(device.away_for)},
          {"catching_up_ms", milliseconds(device.catching_up_for)},
          {"stalled", device.stalled},
          {"full", device.full},
          {"stranded", device.stranded},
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
    const std::vector<DeviceView> next = place.next(gateway, 1);
    if (next.empty() || !next.front().client_id.starts_with(*start)) break;
    place = Place::of(next.front());
    const std::string& id = place.client_id;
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

// All the sessions of one client id at one upstream.
std::vector<DeviceView> find_namesakes(Context& context, const Request& request) {
  const core::Gateway& gateway = context.gateway();
  const std::string id = read_client_id(gateway, request);
  std::vector<DeviceView> found = gateway.devices_named(id);
  const auto upstream = request.target.text("upstream");
  if (upstream) std::erase_if(found, [&](const DeviceView& device) { return device.upstream != *upstream; });
  if (found.empty()) {
    const bool any_site =
        std::ranges::any_of(context.backend.loaded().config.upstreams,
                            [](const config::Upstream& one) { return one.bridge.has_value(); });
    throw Refusal(404, "no device has the client id " + quote(id) +
                           (upstream ? " on the upstream " + quote(*upstream) : "") +
                           (any_site ? "; a site forgets one with a clean session when it leaves, and keeps "
                                       "nothing for it, unless a rule has \"mailbox\": true"
                                     : ""));
  }
  std::set<std::string> upstreams;
  for (const DeviceView& device : found) upstreams.insert(device.upstream);
  if (upstreams.size() > 1) {
    std::string names;
    for (const std::string& name : upstreams) names += (names.empty() ? "" : ", ") + quote(name);
    throw Refusal(409,
                  "the client id " + quote(id) + " is in use on several upstreams; name one of " + names);
  }
  return found;
}

std::string sessions_text(const std::vector<DeviceView>& devices) {
  constexpr std::size_t shown = 10;
  std::string text;
  for (std::size_t index = 0; index < std::min(devices.size(), shown); ++index) {
    const DeviceView& device = devices[index];
    const auto& user_name = device.identity.user_name;
    text += (index == 0 ? "" : ", ") + std::to_string(device.id) + " (" + std::string(name_of(device.state)) +
            (user_name ? ", user " + quote(*user_name) : "") + ")";
  }
  return devices.size() > shown ? text + ", ..." : text;
}

// Leaves the one that `parameter` names. Returns whether it names one.
bool narrow(std::vector<DeviceView>& devices, const Request& request, std::string_view parameter) {
  const auto session = request.target.number(parameter, 1, INT64_MAX);
  if (!session) return false;
  std::erase_if(devices, [&](const DeviceView& device) { return device.id != *session; });
  if (devices.empty()) throw Refusal(404, "that client id has no session " + std::to_string(*session));
  return true;
}

// Leaves those that pass the test, if any do.
template <class Test>
void prefer(std::vector<DeviceView>& devices, Test test) {
  if (std::ranges::any_of(devices, test)) std::erase_if(devices, std::not_fn(test));
}

DeviceView the_only(std::vector<DeviceView> devices, std::string_view parameter) {
  if (devices.size() == 1) return std::move(devices.front());
  throw Refusal(409, "several sessions have this client id; give " + quote(parameter) + " one of " +
                         sessions_text(devices));
}

}  // namespace

DeviceView find_device(Context& context, const Request& request, Intent intent) {
  std::vector<DeviceView> found = find_namesakes(context, request);
  narrow(found, request, "session");
  prefer(found, [](const DeviceView& device) { return device.state != DeviceState::gone; });
  if (intent == Intent::change) return the_only(std::move(found), "session");
  return std::move(*std::ranges::min_element(
      found, {}, [](const DeviceView& device) { return std::pair(!device.has_login, device.away_for); }));
}

void forget_device(Context& context, const Request& request, const Reply& reply) {
  const DeviceView device = find_device(context, request, Intent::change);
  if (!context.gateway().forget(device.id, context.backend.clocks()))
    throw Refusal(409, "only a device that is away can be forgotten");
  const std::uint64_t count =
      device.stored[0].messages + device.stored[1].messages + device.unstored[0] + device.unstored[1];
  context.confirm(reply, {{"purged", count}}, [name = device.client_id, count] {
    log::info("forgotten by request", {{"device", name}, {"messages", count}});
  });
}

void release_spool(Context& context, const Request& request, const Reply& reply) {
  std::vector<DeviceView> heirs = find_namesakes(context, request);
  std::vector<DeviceView> owners = heirs;
  narrow(owners, request, "session");
  std::erase_if(owners, [](const DeviceView& device) { return !device.stranded; });
  if (owners.empty()) throw Refusal(409, "that device has no spool that is waiting to be released");
  const DeviceView owner = the_only(std::move(owners), "session");

  if (!narrow(heirs, request, "to")) {
    prefer(heirs, [](const DeviceView& device) { return device.standing < core::Standing::apart; });
    prefer(heirs, [&](const DeviceView& device) { return device.id != owner.id && device.has_login; });
    prefer(heirs, [&](const DeviceView& device) { return device.identity == owner.identity; });
    prefer(heirs, [](const DeviceView& device) { return device.state != DeviceState::gone; });
  }
  const DeviceView heir = the_only(std::move(heirs), "to");
  if (heir.standing >= core::Standing::apart)
    throw Refusal(409, "there is no login to send it under; release it once the device has logged in");

  const std::uint64_t count = context.gateway().release(owner.id, heir.id, context.backend.clocks());
  const std::vector<DeviceView> after = context.gateway().devices_named(heir.client_id);
  const auto now = std::ranges::find(after, heir.id, &DeviceView::id);
  Json answer{{"released", count},
              {"to", heir.id},
              {"user_name", heir.identity.user_name},
              {"waits", now != after.end() && now->away_for && !now->could_connect}};
  context.confirm(reply, std::move(answer), [name = owner.client_id, count] {
    log::info("spool released by request", {{"device", name}, {"messages", count}});
  });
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
    const std::vector<DeviceView> devices = place.next(gateway, devices_at_once);
    ended = devices.size() < devices_at_once;
    for (const DeviceView& device : devices) {
      const bool is_past = cursor.is_past(device.client_id, Place::of(device).rest());
      const bool matches = is_past && wanted(device);
      more = (is_past && examined++ == max_examined) || (matches && (page.size() == limit || page.is_full()));
      if (more) break;
      place = Place::of(device);
      if (matches) page.add(summary_json(device));
    }
  }
  reply(Response::json({{"devices", page.take()},
                        {"next", more ? Json(cursor_text(place.client_id, place.rest())) : Json()}}));
}

void get_device(Context& context, const Request& request, const Reply& reply) {
  Json json = details_json(find_device(context, request));
  json["next_number"] = context.gateway().next_number();
  reply(Response::json(json));
}

}  // namespace freshgate::admin
