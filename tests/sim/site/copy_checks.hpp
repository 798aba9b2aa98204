// What must hold of each receiver's copy of a message: when it is written, arrives or is dropped, and at the
// end.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/sim/judge.hpp"
#include "tests/sim/site/site_facts.hpp"

namespace freshgate::sim {

class CopyChecks {
 public:
  CopyChecks(Engine& engine, const Plan& plan, Situations& situations, const Judge& judge, SiteFacts& facts)
      : engine_(engine), plan_(plan), situations_(situations), judge_(judge), facts_(facts) {}

  // Returns the copy that it is, if any.
  Entry* on_write(std::size_t receiver, const codec::Publish& publish, Version version);
  void check_deadline(Entry& copy, bool is_resend);
  // Its sender is being acknowledged.
  void check_wait(const Post& post);
  void check_storing(const Entry& copy);
  void on_received(std::size_t receiver, const Letter& letter, bool dup);
  void on_run(std::size_t receiver, const Letter& letter);
  void on_drop(const Post& post, Entry& copy, const core::Drop& drop, bool before_copying);
  void on_notice(const Letter& notice);
  void audit(const std::vector<core::Drop>& drops);
  // Under any, or under every, policy since its first arrival.
  bool enforced(const Entry& copy, bool always) const;

 private:
  void admit_replay(const Post& post, Entry& copy);
  void check_socket(const Entry& copy);
  std::optional<std::string_view> right_of_way(const Entry& first, const Entry& passed) const;
  void check_order(const Post& post, const Entry& copy);
  void check_repeat(const Post& post, const Entry& copy, bool dup);
  bool is_justified(const Post& post, const Entry& copy, DropReason reason, bool too_old) const;
  bool has_twin(const Post& post, const Entry& copy) const;
  void audit_notice(const Entry& copy, const std::vector<core::Drop>& drops);
  bool is_owed(const Post& post, const Entry& copy) const;
  bool is_live_command(const Entry& copy) const {
    return is_command(copy.sort) && facts_.history.back().enforced();
  }
  Fullness::Flow flow_of(const Entry& copy) const;
  bool may_be_lost_to_a_reboot(const Entry& copy) const;
  bool may_pass_for_news(const Post& post) const;
  bool is_echo_excused(const Post& post) const;
  bool excuse(Excuse excuse, bool applies) const { return situations_.excuse(excuse, applies); }
  void require(bool holds, std::string_view invariant, const Entry& copy, std::string_view detail);

  Engine& engine_;
  const Plan& plan_;
  Situations& situations_;
  const Judge& judge_;
  SiteFacts& facts_;
  std::map<std::pair<std::size_t, std::size_t>, std::vector<const Entry*>>
      received_;                                                       // by sender and receiver
  std::map<std::pair<std::size_t, std::uint64_t>, const Entry*> ids_;  // by device and id
};

}  // namespace freshgate::sim
