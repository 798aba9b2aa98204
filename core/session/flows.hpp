// A device's two flows, and what they share.
#pragma once

#include "core/session/outcome_recorder.hpp"
#include "core/session/spool_handover.hpp"

namespace freshgate::core {

struct Flows {
  Flows(Host& host, FlowServices& services, Journal& journal, SpoolHandover::Heirs& heirs,
        SessionHandle& session, Role role, const SessionRecord& record)
      : ids(services, session),
        narrator(journal, session),
        recorder(host, narrator, role == Role::own_login ? queue : spool),
        handover(heirs, spool, recorder, record.spool_heir),
        queue(services,
              role == Role::relayed  ? queue_traits
              : role == Role::served ? served_queue_traits
                                     : own_queue_traits,
              session, ids, recorder, record.flows[index_of(Direction::to_device)]),
        spool(services,
              role == Role::relayed  ? spool_traits
              : role == Role::served ? served_spool_traits
                                     : own_spool_traits,
              session, ids, handover, record.flows[index_of(Direction::from_device)]) {}

  FlowSlot& operator[](Direction direction) { return direction == Direction::to_device ? queue : spool; }
  bool empty() const { return queue.empty() && spool.empty(); }
  bool any_full() const {
    const auto is_full = [](const Flow* flow) {
      return flow != nullptr && (flow->full() || flow->messages().overflows());
    };
    return is_full(queue.if_awake()) || is_full(spool.if_awake());
  }

  void write_to(SessionRecord& record) const {
    record.spool_heir = handover.heir();
    queue.write_to(record.flows[index_of(Direction::to_device)]);
    spool.write_to(record.flows[index_of(Direction::from_device)]);
  }
  void check_invariants() const {
    ids.check_invariants();
    for (const Flow* flow : {queue.if_awake(), spool.if_awake()}) {
      if (flow != nullptr) flow->messages().check_invariants();
    }
  }

  CommandIds ids;
  Narrator narrator;
  OutcomeRecorder recorder;
  SpoolHandover handover;
  FlowSlot queue;
  FlowSlot spool;
};

}  // namespace freshgate::core
