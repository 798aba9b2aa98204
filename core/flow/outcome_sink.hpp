// Where a flow reports what became of its messages.
#pragma once

#include "core/flow/entry.hpp"
#include "core/model/outcome.hpp"

namespace freshgate::core {

// What happens to a message before its outcome.
enum class Milestone : std::uint8_t {
  judged,     // on arrival; it may yet be dropped at once
  storing,    // its row is about to be written
  loaded,     // from its row, and judged again
  waiting,    // the gateway has taken it over from its sender, and has not written it yet
  writing,    // to its receiver; `written` still says whether that has happened before
  finishing,  // only the PUBREL was left to write when it was loaded
  routed,     // one that has a story leaves an inlet, and goes on as copies
};

// It may add messages to any flow, and must change none in another way.
class OutcomeSink {
 public:
  virtual void on_milestone(Entry& entry, Milestone milestone) = 0;
  // It is about to be written. Returns a commit for which that must wait, or 0.
  virtual Ticket before_writing(const Entry& /*entry*/) { return 0; }
  // Returns the commit that holds the record, if the sender's acknowledgement is to wait for one.
  virtual Ticket on_outcome(Entry& entry, const Outcome& outcome) = 0;
  // Observe mode: it would have been dropped, but goes on.
  virtual void on_observed(const Entry& entry, const Outcome& outcome) = 0;

 protected:
  ~OutcomeSink() = default;
};

}  // namespace freshgate::core
