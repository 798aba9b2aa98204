// Where a flow reports what became of its messages.
#pragma once

#include "core/flow/entry.hpp"
#include "core/model/outcome.hpp"

namespace freshgate::core {

// It may add messages to any flow, and must change none in another way.
class OutcomeSink {
 public:
  // Returns the commit that holds the record, if the sender's acknowledgement is to wait for one.
  virtual Ticket on_outcome(const Entry& entry, const Outcome& outcome) = 0;
  // Observe mode: it would have been dropped, but goes on.
  virtual void on_observed(const Entry& entry, const Outcome& outcome) = 0;

 protected:
  ~OutcomeSink() = default;
};

}  // namespace freshgate::core
