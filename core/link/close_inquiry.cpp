// Asks with a CONNECT that changes nothing, then with a ping on a connection that is open.
#include "core/link/close_inquiry.hpp"

#include <algorithm>
#include <utility>
#include <variant>

namespace freshgate::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration min_wait_for_pingresp = 1s;
constexpr Duration look_for_pingresp_every = 10ms;

}  // namespace

CloseInquiry::CloseInquiry(LinkServices& services, UpstreamHealth& upstream, const Destination& destination,
                           Actor& asker)
    : services_(services),
      upstream_(upstream),
      asker_(asker),
      url_(destination.url),
      connection_(std::make_unique<Connection>(services, *this, destination)),
      deadline_(services.clock.now() + upstream.settings().connect_timeout) {
  services.scheduler.touch(*this);
}

// A lasting session without a client id: every broker must refuse that, and with a CONNACK [MQTT-3.1.3-8].
void CloseInquiry::on_open(Connection& connection) {
  connection.send(
      codec::Connect{.version = codec::Version::v3_1_1, .clean_start = false, .keep_alive_s = 60});
}

void CloseInquiry::on_packet(Connection& connection, const codec::Packet& packet,
                             std::string_view /*frame*/) {
  const auto* connack = std::get_if<codec::Connack>(&packet);
  if (connack == nullptr || connack->reason == codec::ReasonCode::server_unavailable)
    return ask_open_connections();
  if (!is_failure(connack->reason)) connection.send(codec::Disconnect{});
  conclude(Finding::answers);
}

void CloseInquiry::on_fault(Connection& /*connection*/, const codec::Error& /*error*/) {
  ask_open_connections();
}

void CloseInquiry::on_lost(Connection& /*connection*/, Closure closure, std::string_view /*why*/) {
  by_other_end(closure) ? ask_open_connections() : conclude(Finding::down);
}

// That they are open proves nothing: behind a tunnel they outlast the uplink.
void CloseInquiry::ask_open_connections() {
  services_.scheduler.retire(std::move(connection_));
  pingresps_before_ = upstream_.pingresps(url_);
  deadline_ = services_.clock.now() + std::max(min_wait_for_pingresp, upstream_.last_answer_took());
  upstream_.ping_one(url_);
  services_.scheduler.touch(*this);
}

void CloseInquiry::step(Alarm& alarm) {
  if (finding_ != Finding::pending) return;
  if (!connection_ && upstream_.pingresps(url_) > pingresps_before_) return conclude(Finding::full);
  if (alarm.reached(deadline_) || (!connection_ && !upstream_.is_serving(url_)))
    return conclude(Finding::down);
  if (!connection_) alarm.set(services_.clock.now() + look_for_pingresp_every);
}

void CloseInquiry::conclude(Finding finding) {
  finding_ = finding;
  services_.scheduler.retire(std::move(connection_));
  services_.scheduler.touch(asker_);
}

void CloseInquiry::on_retired() {
  services_.scheduler.retire(std::move(connection_));
}

}  // namespace freshgate::core
