// Holds the journal against the ledger: every command has exactly one final outcome, and it is true.
#pragma once

#include <cstddef>
#include <functional>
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
  // The message that a story is about, by its topic and its devices; null if there is none.
  using Finder = std::function<const Entry*(const store::Story& story, std::size_t serial)>;

  StoryAudit(Engine& engine, Machine& machine, Situations& situations, const std::vector<Rules>& policies,
             Finder find)
      : engine_(engine),
        machine_(machine),
        situations_(situations),
        policies_(policies),
        find_(std::move(find)) {}

  // As the gateway reads it from a device.
  void on_publish(const codec::Publish& publish);
  // Just after it. What happened from `unwritten_since` on may have missed the last commit.
  void on_death(Time unwritten_since);
  void on_renamed(std::size_t device) { renames_.emplace_back(device, engine_.now()); }
  void on_applied(const core::Batch& batch);
  // Once the world has healed and drained.
  void audit(const std::vector<const Entry*>& ledger);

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
  const std::vector<Rules>& policies_;
  Finder find_;
  std::map<std::pair<std::string, std::string>, Time> answers_read_;  // first, by topic and payload
  std::vector<std::pair<std::size_t, Time>> renames_;
  std::set<std::string> dropped_topics_;
  std::set<core::Sequence> stored_;  // the numbers that have ever had a row
  std::vector<Loss> losses_;
  bool gap_is_due_ = false;
  bool committed_in_this_life_ = false;
};

}  // namespace freshgate::sim
