// The promises about age, as numbers.
#include "tests/sim/true_age.hpp"

#include <algorithm>
#include <array>

namespace freshgate::sim {
namespace {

// Split writes, and the moment that a broker takes to answer.
constexpr Duration jitter = 30ms;
// TCP tries again this long after a link has come back, at the latest.
constexpr Duration tcp_retry = 200ms;
// After this long without trouble, a command must be taken for as young as it is.
constexpr Duration time_to_recover = 6s;
// Traffic alone can look like a full window. Beyond this, that needs an excuse, which a pause ends.
constexpr Duration longest_doubt = 4s;
constexpr Duration shortest_pause = 1s;
// A broker that paces may send a saved-up burst, and then rest until it has paid for it.
constexpr Duration shortest_pause_in_pace = 2700ms;

Duration longest_ttl(std::span<const Rules> history) {
  return std::ranges::max(history, {}, &Rules::command_ttl).command_ttl;
}

// A sender's clock that is ahead makes its command look younger.
Duration misdated_by(const Entry& entry, const Arrival& arrival) {
  if (!entry.issued) return 0ms;
  return std::max(arrival.time - entry.published - (arrival.wall - *entry.issued), 0ms);
}

Duration probe_interval(std::span<const Rules> history) {
  return std::max<Duration>(longest_ttl(history) / 3, 1s);
}

Duration longest_unseen_hold_up(std::span<const Rules> history) {
  return longest_ttl(history) / 6 + 500ms;
}

}  // namespace

Duration TrueAge::longest_unseen_stall(std::span<const Rules> history) const {
  return probe_interval(history) + std::max<Duration>(1s, 8 * plan_.uplink.delay);
}

void TrueAge::Way::on_linked(std::size_t new_url, Time now) {
  unlinked.set(false, now);
  if (std::exchange(url, new_url) == new_url) return;
  ++failovers;
  changed_queue = now;
}

// An identifier names the address at which its subscription was made. After a second failover, that need not
// be where the gateway was last caught up.
void TrueAge::Way::on_message(const codec::Publish& publish, std::span<const std::uint64_t> url_tags) {
  const auto identifier = publish.properties.number(PropertyId::subscription_identifier);
  if (failovers == 1 && identifier && *identifier % 256 == url_tags[1 - url]) changed_queue = -far_future;
}

void TrueAge::on_noted() {
  for (Way& way : ways) way.heard_when_noted = way.heard;
}

void TrueAge::on_death(Time now) {
  hold_ups.set(false, now);
  for (Way& way : ways) way.unproven.add(way.heard_when_noted, now);
}

void TrueAge::charge_from_broker(const Entry& entry, Arrival& arrival, Time opened,
                                 std::span<const Rules> history) const {
  const Time now = arrival.time;
  for (const Doubt doubt : all_doubts)
    arrival.may_charge[static_cast<std::size_t>(doubt)] =
        most_to_assume(ways[entry.device], opened, now, doubt, history);
  if (arrival.letter.retain) return;

  const Duration transit = plan_.uplink.delay + plan_.broker.handover + jitter;
  Duration stalled = stalls.within(entry.published, now) + hold_ups.within(entry.published, now);
  if (stalls.touches(entry.published - tcp_retry, now)) stalled += 2 * (tcp_retry + plan_.uplink.delay);
  // Without commands the gateway has no reason to look for stalls.
  if (!unwatched.touches(entry.published - time_to_recover, now))
    stalled = std::min(stalled, longest_unseen_stall(history));

  const Duration age = now - entry.published - transit - stalled;
  arrival.must_charge_ttl = std::max(age, 0ms);
  if (!arrival.letter.expiry_s) return;

  // Brokers count in whole seconds.
  const Duration counted_down = std::chrono::seconds(*entry.letter.expiry_s - *arrival.letter.expiry_s) + 1s;

  const Duration uncounted = std::max(age - counted_down, now - entry.left_broker - transit - stalled);
  arrival.must_charge_expiry = std::max(uncounted - misdated_by(entry, arrival), 0ms);
}

void TrueAge::charge_from_device(const Entry& entry, Arrival& arrival, Time landed,
                                 std::span<const Rules> history) const {
  const Time now = arrival.time;
  // A moment between two hold-ups is too short for TCP to bring all that the first has kept back.
  const Time last = hold_ups.first_to_outlast(now - 1s);
  const Time held_up = last <= now ? start_of_chain(std::array{&hold_ups}, last, 100ms) : last;
  if (held_up <= now) arrival.may_charge.fill(now - held_up + longest_unseen_hold_up(history));
  if (unwatched.touches(landed - time_to_recover, now)) {
    if (held_up <= now) arrival.may_charge.fill(far_future);
    return;
  }
  arrival.must_charge_ttl = std::max(now - landed - longest_unseen_hold_up(history), 0ms);
  arrival.must_charge_expiry = std::max(arrival.must_charge_ttl - misdated_by(entry, arrival), 0ms);
}

// Back to before the trouble began, where one spell of it counts with the next if it left no time to recover.
Duration TrueAge::most_to_assume(const Way& way, Time opened, Time now, Doubt doubt,
                                 std::span<const Rules> history) const {
  const Duration pause = plan_.broker.pace > 0ms ? shortest_pause_in_pace : shortest_pause;
  Time began = now;
  for (Time later = far_future; began < later;) {
    later = began;
    for (const Spells* spells : {&way.unlinked, &way.kept_back, &stalls, &hold_ups, &full, &unwatched})
      began = std::min(began, spells->first_to_outlast(later - time_to_recover));
    if (doubt >= Doubt::forgotten)
      began = std::min(began, way.unproven.first_to_outlast(later - time_to_recover));
    if (doubt >= Doubt::traffic)
      began = std::min(began, way.busy.first_to_outlast(later - pause - 4 * plan_.uplink.delay));
  }
  if (began == now) return longest_doubt;
  if (opened >= way.session_began && (doubt < Doubt::forgotten || !way.beginning_forgotten))
    began = std::max(began, way.session_began);
  if (doubt >= Doubt::forgotten && std::max(memory_lost, way.changed_hands) >= began) return far_future;
  if (doubt >= Doubt::other_queue && way.changed_queue >= began) return far_future;
  return now - began + longest_doubt + longest_unseen_stall(history);
}

}  // namespace freshgate::sim
