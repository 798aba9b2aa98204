// Sends each broker a CONNECT that it must refuse, and notes what comes of it.
#include "proxy/admin/broker_checks.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::admin {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

constexpr net::Millis round_spacing = 2s;
constexpr net::Millis asked_for = 3s;
// With a page that asks every second, a broker that has gone silent shows within five.
constexpr net::Millis finding_lasts = 3500ms;
constexpr net::Millis longest_check = 10s;

// The kernel takes connections for a broker that hangs, so only an answer counts. This CONNECT has a protocol
// level that does not exist: a broker refuses it (MQTT-3.1.2-2) before any login, and no session is touched.
constexpr std::string_view refusable_connect = "\x10\x0c\x00\x04MQTT\x7f\x02\x00\x00\x00\x00"sv;

}  // namespace

BrokerChecks::Check::Check(net::Loop& loop, net::ConnectOptions options, Finding& finding)
    : loop_(loop),
      finding_(finding),
      deadline_(loop.now() + longest_check),
      stream_(net::Stream::connect(loop, std::move(options), *this)) {}

void BrokerChecks::Check::on_open() {
  opened_ = true;
  stream_->write(refusable_connect);
}

void BrokerChecks::Check::on_data(std::string_view /*data*/) {
  end(Result::answered, {});
}

void BrokerChecks::Check::on_closed(const net::CloseReason& reason) {
  // Where only devices have certificates, this is as far as a check gets.
  if (reason.objection != net::Objection::none) return end(Result::answered, {});
  // Silence shows by itself, and newer checks may have had an answer since.
  if (reason.kind == net::CloseKind::timeout) return stream_.reset();
  end(opened_ ? Result::closed : Result::failed, reason.text);
}

void BrokerChecks::Check::end(Result result, std::string detail) {
  finding_ = {result, std::move(detail), loop_.now()};
  stream_.reset();
}

BrokerChecks::BrokerChecks(net::Loop& loop, Backend& backend)
    : loop_(loop), backend_(backend), next_round_(loop, [this] { start_round(); }) {}

void BrokerChecks::ask() {
  asked_ = loop_.now();
  if (!findings_.empty()) return;
  // Only a restart can change the addresses.
  for (const config::Upstream& upstream : backend_.loaded().config.upstreams)
    findings_.emplace_back(upstream.urls.size(), Finding{.time = asked_});
  start_round();
}

void BrokerChecks::start_round() {
  if (loop_.now() - asked_ > asked_for) {
    checks_.clear();
    findings_.clear();
    return;
  }
  checks_.remove_if([](const Check& check) { return check.is_over(); });
  for (std::size_t upstream = 0; upstream < findings_.size(); ++upstream) {
    for (std::size_t url = 0; url < findings_[upstream].size(); ++url)
      checks_.emplace_back(loop_, backend_.way_to_broker(upstream, url), findings_[upstream][url]);
  }
  next_round_.start(round_spacing);
}

std::optional<BrokerChecks::Finding> BrokerChecks::finding(std::size_t upstream) const {
  if (findings_.empty()) return std::nullopt;
  std::vector<Finding> present = findings_.at(upstream);
  for (Finding& found : present) {
    if (loop_.now() - found.time > finding_lasts) found = {Result::silent, {}, found.time};
  }
  return std::ranges::min(present, {}, &Finding::result);
}

}  // namespace freshgate::admin
