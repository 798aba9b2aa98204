// When each queue and spool was at its quota, as the rows on the disk show it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/model/batch.hpp"
#include "tests/sim/plan.hpp"
#include "tests/sim/spells.hpp"

namespace freshgate::sim {

class Fullness {
 public:
  // A client id, with all of its identities.
  using Flow = std::pair<std::string, core::Direction>;

  Fullness(Engine& engine, const Plan& plan) : engine_(engine), plan_(plan) {}

  void on_batch_taken();
  void on_applied(const core::Batch& batch);
  // What was stored from `unwritten_since` on may have filled any flow without reaching the disk.
  void on_death(Time unwritten_since) { unwritten_.add(unwritten_since, engine_.now()); }

  // Only for a time that the disk has heard of.
  bool touches(const Flow& flow, Time from, Time until) const;
  // audit() then requires that its flow was full, if that is what it was dropped for.
  void on_drop(const core::Drop& drop);
  void audit() const;

 private:
  struct Level {
    core::Usage usage;
    Spells full;
  };
  struct Row {
    Level* level;
    std::uint64_t size;
  };
  struct Claim {
    Flow flow;
    Time time;
    std::string topic;
  };

  bool is_full(const core::Usage& usage) const;

  Engine& engine_;
  const Plan& plan_;
  std::map<core::SessionId, std::string> client_ids_;
  std::map<Flow, Level> levels_;
  std::map<core::MessageKey, Row> rows_;
  std::vector<Claim> claims_;
  Spells unwritten_;
  Time batch_began_{0};
  Time batch_taken_{0};
};

}  // namespace freshgate::sim
