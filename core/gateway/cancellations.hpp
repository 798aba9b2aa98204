// Finds a command by its number, in memory or on disk, and answers once its drop is safe from a crash.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/gateway/session_table.hpp"
#include "core/model/cancellation.hpp"

namespace freshgate::core {

class Cancellations {
 public:
  using Done = std::function<void(Cancellation)>;

  Cancellations(FlowServices& services, SessionTable& sessions) : services_(services), sessions_(sessions) {}

  void begin(Sequence number, Done done);
  // After the pages of the same batch.
  void on_answer(Answer& answer, Gone& gone);
  void answer_settled();

 private:
  struct Request {
    Sequence number;
    Done done;
    std::optional<Cancellation> result;
    Ticket ticket = 0;
  };

  std::optional<Cancellation> cancel_in_memory(Sequence number);
  void settle(Request& request, Cancellation result) const;

  FlowServices& services_;
  SessionTable& sessions_;
  std::vector<Request> requests_;
};

}  // namespace freshgate::core
