// A spool that must not go out under the next login is not dropped. It passes to another session, its heir:
// to one that keeps it apart, and from there to whichever an operator names.
//
// The spool is made void as `identity_changed`, which a crash does not undo. Each message that leaves for
// that reason is caught here, and is written to the heir's spool in the commit that erases it.
#pragma once

#include "core/flow/flow_slot.hpp"

namespace freshgate::core {

class SpoolHandover final : public OutcomeSink {
 public:
  class Heirs {
   public:
    // If `heir` is gone, or 0, this is the spool of a new session that is kept apart.
    virtual MessageQueue& spool_of_heir(SessionId owner, SessionId heir) = 0;

   protected:
    ~Heirs() = default;
  };

  SpoolHandover(Heirs& heirs, FlowSlot& spool, OutcomeSink& next, SessionId heir)
      : heirs_(heirs), spool_(spool), next_(next), heir_(heir) {}

  SessionId heir() const { return heir_; }
  // Returns how many messages there are.
  std::uint64_t pass_to(SessionId heir);
  std::uint64_t set_apart() { return pass_to(0); }

  void on_milestone(Entry& entry, Milestone milestone) override { next_.on_milestone(entry, milestone); }
  Ticket before_writing(const Entry& entry) override { return next_.before_writing(entry); }
  Ticket on_outcome(Entry& entry, const Outcome& outcome) override;
  void on_observed(const Entry& entry, const Outcome& outcome) override { next_.on_observed(entry, outcome); }

 private:
  Heirs& heirs_;
  FlowSlot& spool_;
  OutcomeSink& next_;
  SessionId heir_;
};

}  // namespace freshgate::core
