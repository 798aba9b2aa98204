// Tells the stories of one device's commands: to the journal, to the counts, and in receipts to their
// senders.
#pragma once

#include <cstdint>
#include <vector>

#include "core/flow/outcome_sink.hpp"
#include "core/journal/journal.hpp"
#include "core/runtime/session_handle.hpp"

namespace freshgate::core {

class Narrator {
 public:
  Narrator(Journal& journal, const SessionHandle& session) : journal_(journal), session_(session) {}

  void on_milestone(Entry& entry, Milestone milestone);
  // False if the device has answered it already, which no outcome of the flow's can undo.
  bool on_outcome(Entry& entry, const Outcome& outcome);

  void on_device_left(Instant since);
  void on_device_back();
  // The session must stay so long, to take an answer or to say that none came.
  Instant needed_until() const { return journal_.replies().awaited().last_due(session_.id()) + Duration{1}; }

 private:
  void on_loaded(Entry& entry);
  void on_writing(Entry& entry);
  void on_received(Entry& entry, Outcome::Kind kind);
  void on_dropped(Entry& entry, const Outcome& outcome);
  bool repeats_a_delivery(const Entry& entry, DropReason reason) const;

  Heading heading_of(const Entry& entry, bool stored, std::string_view stand_in_id) const;
  bool begin(Entry& entry, bool stored);
  void begin_for_audience(Entry& entry, const Step& step);
  void tell(Entry& entry, const Step& step);
  void announce(const Entry& entry, const Step& step);
  void tell_absence(const Entry& entry);
  void await_return(const Entry& entry);
  Absence absence() const;

  Journal& journal_;
  const SessionHandle& session_;
  // The last absence of the device.
  Instant left_ = never;
  Instant back_ = never;
  std::vector<Sequence> dropped_while_away_;  // the latest few, whose stories await the device's return
};

}  // namespace freshgate::core
