// Finds out whether the brokers answer, for as long as someone keeps asking, and otherwise sends nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "proxy/admin/server.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/timer.hpp"

namespace freshgate::admin {

class BrokerChecks {
 public:
  // Best first. `closed` is a connection that was taken, and then ended without a word.
  enum class Result : std::uint8_t { answered, closed, pending, silent, failed };

  struct Finding {
    Result result = Result::pending;
    std::string detail;
    net::Millis time{};
  };

  BrokerChecks(net::Loop& loop, Backend& backend);

  // Keeps the checks going for a few seconds more.
  void ask();
  // The best among the upstream's addresses. Nothing while nobody asks.
  std::optional<Finding> finding(std::size_t upstream) const;

 private:
  // One connection. They overlap, so that a slow link delays their answers but does not space them out.
  class Check final : net::StreamHandler {
   public:
    Check(net::Loop& loop, net::ConnectOptions options, Finding& finding);
    bool is_over() const { return !stream_ || loop_.now() >= deadline_; }

   private:
    void on_open() override;
    void on_data(std::string_view data) override;
    void on_closed(const net::CloseReason& reason) override;
    void end(Result result, std::string detail);

    net::Loop& loop_;
    Finding& finding_;
    net::Millis deadline_;
    bool opened_ = false;
    net::StreamPtr stream_;
  };

  void start_round();

  net::Loop& loop_;
  Backend& backend_;
  net::Timer next_round_;
  net::Millis asked_{};
  std::vector<std::vector<Finding>> findings_;  // by upstream and address; empty while nobody asks
  std::list<Check> checks_;
};

}  // namespace freshgate::admin
