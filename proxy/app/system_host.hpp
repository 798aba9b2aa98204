// The session machines' world in the real program: sockets, worker threads and the log.
#pragma once

#include <functional>
#include <vector>

#include "proxy/admin/drop_counts.hpp"
#include "proxy/app/connections.hpp"
#include "proxy/app/data_meter.hpp"
#include "proxy/app/setup.hpp"
#include "proxy/net/worker.hpp"
#include "proxy/traffic/census.hpp"

namespace freshgate::app {

class SystemHost final : public core::Host {
 public:
  SystemHost(net::Loop& loop, MachineClocks& clocks, Connections& connections, const Setup& setup);

  void serve(core::Gateway& gateway) { gateway_ = &gateway; }
  void pass_control_to(std::function<void(const core::ControlEvent&)> handler) {
    control_ = std::move(handler);
  }
  // Answers the jobs that no thread could be started for. Not from within the gateway.
  void finish_refused_jobs();
  const admin::DropCounts& drop_counts() const { return drop_counts_; }
  const traffic::Census& census() const { return census_; }

  net::ConnectOptions way_to(const core::Destination& destination) const;
  void read_meters();

  core::Transport& connect(const core::Destination& destination, core::Connection& peer) override;
  void hash_password(core::JobId job, std::string password) override;
  void verify_password(core::JobId job, std::string password, std::string hash) override;
  std::uint64_t random() override;
  core::DataUse data_use(std::size_t upstream) override;
  void report(const core::Event& event) override;
  void report_arrival(std::string_view device, const core::Message& message,
                      const policy::Verdict& verdict) override {
    census_.add(device, message, verdict);
  }
  void report_drop(const core::Drop& drop, std::string_view payload) override;
  void report_control(const core::ControlEvent& event) override { control_(event); }
  void report_state(std::string_view device, core::DeviceState state) override;
  void report_stored(std::string_view device, std::uint64_t queued, std::uint64_t spooled) override;

 private:
  void submit(net::Worker& worker, std::function<void()> work, const std::function<void()>& done);

  MachineClocks& clocks_;
  Connections& connections_;
  const Setup& setup_;
  core::Gateway* gateway_ = nullptr;
  std::function<void(const core::ControlEvent&)> control_;
  admin::DropCounts drop_counts_;
  std::vector<DataMeter> meters_;
  traffic::Census census_;
  // Apart, because a device waits for a check, and nobody for a hash.
  net::Worker hasher_;
  net::Worker checker_;
  std::vector<std::function<void()>> refused_jobs_;
};

}  // namespace freshgate::app
