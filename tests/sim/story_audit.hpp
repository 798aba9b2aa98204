// Holds the journal against the ledger: every command has exactly one final outcome, and it is true.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/sim/ledger.hpp"
#include "tests/sim/machine.hpp"
#include "tests/sim/situations.hpp"

namespace freshgate::sim {

// What a device that has run this message answers, if anything. It depends on the message alone.
std::optional<Letter> answer_to(const Entry& entry);

class StoryAudit {
 public:
  StoryAudit(Engine& engine, Machine& machine, Situations& situations, const std::deque<Entry>& ledger,
             const std::vector<Rules>& policies)
      : engine_(engine), machine_(machine), situations_(situations), ledger_(ledger), policies_(policies) {}

  // As the gateway reads it from a device.
  void on_publish(std::string_view payload);
  // Just after it. What happened from `unwritten_since` on may have missed the last commit.
  void on_death(Time unwritten_since);
  void on_renamed(std::size_t device) { renames_.emplace_back(device, engine_.now()); }
  void on_applied(const core::Batch& batch);
  // Once the world has healed and drained.
  void audit();

 private:
  using Stories = std::vector<const store::Story*>;
  struct Loss {
    Time from{0};
    Time until{0};
  };

  const Entry* entry_of(const store::Story& story) const;
  void check_waiting(const std::vector<store::Story>& stories);
  void check_shape(const store::Story& story, const Entry& entry);
  void check_truth(const store::Story& story, const Entry& entry);
  void check_completeness(const Entry& entry, const Stories& stories);
  void check_answer(const Entry& entry, const Stories& stories);
  bool may_be_lost(Time moment) const;
  void require(bool holds, const Entry& entry, const std::string& detail);

  Engine& engine_;
  Machine& machine_;
  Situations& situations_;
  const std::deque<Entry>& ledger_;
  const std::vector<Rules>& policies_;
  std::map<std::string, Time, std::less<>> answers_read_;  // first, by payload
  std::vector<std::pair<std::size_t, Time>> renames_;
  std::set<core::Sequence> stored_;  // the numbers that have ever had a row
  std::vector<Loss> losses_;
  bool gap_is_due_ = false;
  bool committed_in_this_life_ = false;
};

}  // namespace freshgate::sim
