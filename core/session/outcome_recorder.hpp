// What a session makes of its messages' outcomes: counters, drop records, and notices to their senders.
#pragma once

#include "core/flow/flow_slot.hpp"
#include "core/journal/narrator.hpp"
#include "core/session/local_end.hpp"

namespace freshgate::core {

class OutcomeRecorder final : public OutcomeSink {
 public:
  // Notices leave through `spool`.
  OutcomeRecorder(Host& host, Narrator& narrator, FlowSlot& spool)
      : host_(host), narrator_(narrator), spool_(spool) {}

  void tell_of_writes(LocalEnd& end) { told_of_writes_ = &end; }

  void on_milestone(Entry& entry, Milestone milestone) override {
    narrator_.on_milestone(entry, milestone);
    if (told_of_writes_ == nullptr) return;
    // A broker may pass QoS 2 on only at PUBREL.
    if (milestone == Milestone::writing || milestone == Milestone::finishing)
      told_of_writes_->on_written(entry);
  }
  Ticket before_writing(const Entry& entry) override {
    return told_of_writes_ != nullptr ? told_of_writes_->before_writing(entry) : 0;
  }
  Ticket on_outcome(Entry& entry, const Outcome& outcome) override;
  void on_observed(const Entry& entry, const Outcome& outcome) override;
  void notify(policy::Occasion occasion);

 private:
  FlowServices& services() const { return spool_.services(); }
  SessionHandle& session() const { return spool_.session(); }
  Ticket record(const Entry& entry, const Outcome& outcome, bool observed);

  Host& host_;
  Narrator& narrator_;
  FlowSlot& spool_;
  LocalEnd* told_of_writes_ = nullptr;
};

}  // namespace freshgate::core
