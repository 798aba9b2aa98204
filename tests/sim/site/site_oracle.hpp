// Holds a site to the same promises as a relay, for each receiver of each message, and to its own: nothing
// crosses that is not bridged, nothing comes back, and no sender waits for a slow receiver.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/judge.hpp"
#include "tests/sim/site/copy_checks.hpp"
#include "tests/sim/story_audit.hpp"

namespace freshgate::sim {

class SiteOracle final : public Judge {
 public:
  SiteOracle(Engine& engine, const Plan& plan, Machine& machine, Situations& situations);

  Posts& posts() { return facts_.posts; }
  CopyChecks& checks() { return checks_; }
  const Party& party(std::size_t number) const { return facts_.parties.at(number); }
  void on_session_created();
  // Once the world has healed and drained.
  void audit();

  void on_rules(const Rules& rules) override;
  void on_death() override;
  Entry* entry_in(const core::MessageKey& row) override {
    return rows_.contains(row) ? rows_.at(row) : nullptr;
  }
  void on_purge(std::size_t device) override;

 private:
  void on_read(const Hop& hop, const codec::Packet& packet) override;
  void on_written(const Hop& hop, const codec::Packet& packet, std::size_t size) override;
  void on_closed(const Hop& hop, Closure closure) override;
  void on_released(const Hop& hop) override;
  void on_drop(const core::Drop& drop, std::string_view payload) override;
  void on_batch_taken() override;
  void on_applied(const core::Batch& batch) override;
  void on_settled() override;

  const Entry* subject_of(const store::Story& story, std::size_t serial) const;
  bool has_no_room(Time time) const;
  SiteLink& link_of(const Hop& hop);
  void on_connect(const Hop& hop, SiteLink& link, const codec::Connect& connect);
  void on_connack(const Hop& hop, SiteLink& link, const codec::Connack& connack);
  void on_arrival(const Hop& hop, SiteLink& link, const codec::Publish& publish);
  void on_ack_written(SiteLink& link, const codec::Ack& ack);
  void on_party_gone(std::size_t number, bool was_accepted);

  Engine& engine_;
  const Plan& plan_;
  Machine& machine_;
  Situations& situations_;
  SiteFacts facts_;
  CopyChecks checks_;
  StoryAudit stories_{engine_, machine_, situations_, facts_.history,
                      std::bind_front(&SiteOracle::subject_of, this)};
  std::deque<SiteLink> links_;
  std::vector<std::pair<Post*, core::Drop>> new_drops_;  // judged at the end of their event
  std::map<core::SessionId, std::size_t> owners_;
  std::map<core::MessageKey, Entry*> rows_;
  std::uint64_t arrivals_ = 0;
  std::uint64_t taken_event_ = 0;
  std::uint64_t durable_event_ = 0;
};

}  // namespace freshgate::sim
