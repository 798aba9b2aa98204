// One flow with no session and no gateway around it. The test is its sender, its receiver and its disk.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/flow/flow.hpp"
#include "proxy/store/database.hpp"
#include "tests/sim/wire.hpp"

namespace freshgate::core::test {

using namespace std::chrono_literals;
using codec::AckKind;
using codec::QoS;
using codec::ReasonCode;

// The other end of a connection.
class FarEnd final : public Transport {
 public:
  struct Received {
    std::string topic;
    std::string payload;
    QoS qos;
    codec::PacketId id;
    bool dup;
  };

  FarEnd(codec::Version its_version, codec::Sender other_end) : version(its_version), reader_(other_end) {}

  std::string& output() override { return output_; }
  bool congested() const override { return output_.size() > (64U << 10U); }
  std::uint64_t written() const override { return taken_ + output_.size(); }
  bool acknowledged(std::uint64_t position) override { return position <= taken_; }
  std::uint64_t progress() override { return taken_; }
  std::optional<Duration> resend_timeout() override { return std::nullopt; }
  void discard_on_crash() override {}
  void pause(bool is_paused) override { paused = is_paused; }
  bool has_input() const override { return false; }
  void shut_down() override { shut = true; }
  void release(Ending /*ending*/) override { released = true; }

  // Returns whether there was anything.
  bool take_output();

  codec::Version version;
  bool reads = true;
  bool paused = false;
  bool shut = false;
  bool released = false;
  unsigned pings = 0;
  std::deque<Received> unanswered;
  std::vector<Received> all;
  std::vector<codec::Ack> acks;

 private:
  sim::PacketReader reader_;
  std::string output_;
  std::uint64_t taken_ = 0;
};

class LoneFlow final : private Host, private OutcomeSink {
 public:
  // Topics under "urgent/" are commands that overtake, "cmd/" plain commands, "state/" has `queue: latest`,
  // and anywhere the payload "stop" under "robot/" overtakes.
  explicit LoneFlow(const FlowTraits& traits = queue_traits);
  ~LoneFlow();
  LoneFlow(const LoneFlow&) = delete;
  LoneFlow& operator=(const LoneFlow&) = delete;

  void connect_sender(codec::Version version = codec::Version::v3_1_1);
  void connect_receiver(codec::Version version = codec::Version::v5, std::uint16_t window = 20);
  void disconnect_receiver();
  // Memory and the open batch are lost.
  void crash();

  // Returns the message's number.
  Sequence publish(std::string_view topic, std::string_view payload, QoS qos = QoS::at_least_once);
  // Events "0", "1", ... on the topic "event".
  void publish_events(std::size_t count, QoS qos = QoS::at_least_once);
  // The receiver answers the oldest PUBLISH that it has not answered yet, or ignores it.
  void answer(ReasonCode reason = ReasonCode::success);
  void ignore() { receiver->unanswered.pop_front(); }
  void answer_all();

  // Runs until nothing happens without time passing.
  void settle();
  void wait(Duration span);
  bool commit();

  // Separated by spaces.
  std::string payloads(std::size_t at_most = SIZE_MAX) const;
  std::string drops() const;
  Flow& flow() { return *flow_; }
  Quota& quota() { return process_->quota; }
  Instant now() const { return process_->clock.now(); }

  Settings settings;
  store::Database database;
  bool disk_works = true;
  std::uint64_t disk_room = UINT64_MAX;
  std::vector<Query> queries;
  std::vector<std::pair<std::string, Outcome>> outcomes;  // with the start of the payload
  std::vector<std::string> log;
  FarEnd* sender = nullptr;
  FarEnd* receiver = nullptr;

 private:
  struct Process final : ConnectionOwner {
    Process(LoneFlow& its_test, const Meta& meta);
    void step(Alarm& alarm) override;
    void on_packet(Connection& connection, const codec::Packet& packet, std::string_view frame) override;
    void on_fault(Connection& connection, const codec::Error& error) override;
    void on_lost(Connection& /*connection*/, Closure /*closure*/, std::string_view /*why*/) override {}

    LoneFlow& test;
    Clock clock;
    Scheduler scheduler;

    WriteBatch writes;
    Quota quota;
    Counters counters;
    LinkServices links;
    FlowServices flows;
    SessionHandle session;
    CommandIds ids;
  };

  Clocks clocks() const { return {since_boot_, UnixTime(1'700'000'000s + since_boot_), true}; }
  void start();
  bool exchange();

  Transport& connect(const Destination& destination, Connection& connection) override;
  void hash_password(JobId /*job*/, std::string /*password*/) override {}
  void verify_password(JobId /*job*/, std::string /*password*/, std::string /*hash*/) override {}
  std::uint64_t random() override { return 0; }
  void report(const Event& event) override { log.emplace_back(event.message); }
  void report_drop(const Drop& /*drop*/, std::string_view /*payload*/) override {}
  void report_state(std::string_view /*device*/, DeviceState /*state*/) override {}
  void report_stored(std::string_view /*device*/, std::uint64_t /*queued*/,
                     std::uint64_t /*spooled*/) override {}

  void on_milestone(Entry& /*entry*/, Milestone /*milestone*/) override {}
  Ticket on_outcome(Entry& entry, const Outcome& outcome) override;
  void on_observed(const Entry& /*entry*/, const Outcome& /*outcome*/) override {}

  const FlowTraits& traits_;
  Duration since_boot_{1000};
  codec::PacketId last_id_ = 0;

  std::deque<FarEnd> ends_;
  std::unique_ptr<Process> process_;
  std::unique_ptr<Connection> to_sender_;
  std::unique_ptr<Connection> to_receiver_;
  std::unique_ptr<Flow> flow_;
};

}  // namespace freshgate::core::test
