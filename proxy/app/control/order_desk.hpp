// Takes orders: judges each as it comes, records it, and carries them out one at a time.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "proxy/admin/context.hpp"
#include "proxy/app/control/ledger_file.hpp"

namespace freshgate::app {

class OrderDesk {
 public:
  // An answer to an order that was taken is urgent. Anybody can cause the others.
  enum class News : std::uint8_t { urgent, refusal };

  OrderDesk(admin::Context& context, std::function<void(News)> announce);

  // Never calls the gateway before it returns.
  void receive(std::string_view bytes, bool may_be_repeat);
  // Its part of the status.
  util::Json json();

 private:
  struct Job {
    std::string id;
    orders::Order order;
  };
  struct Recent {
    net::Millis at;
    orders::Answer answer;
  };

  orders::Moment now();
  void refuse(const orders::Answer& answer, bool may_be_repeat);
  void await_clock();
  void start_next();
  void carry_out_first();
  void finish_first(orders::Result result, const std::string& detail);
  void tell_first();
  util::Json last_taken(orders::Kind kind) const;
  bool is_under_way(const std::string& id) const;
  void note(const orders::Answer& answer, News news);

  admin::Context& context_;
  std::function<void(News)> announce_;
  std::string boot_id_ = net::boot_id();
  LedgerFile file_;
  std::deque<Job> jobs_;  // the first is being carried out, or its result saved
  std::deque<Recent> recent_;
  std::string awaiting_clock_;  // a policy order whose age was unknown
  net::Timer next_job_{context_.loop, [this] { start_next(); }};
  net::Timer api_busy_{context_.loop, [this] { carry_out_first(); }};
  net::Timer clock_check_{context_.loop, [this] { await_clock(); }};
};

}  // namespace freshgate::app
