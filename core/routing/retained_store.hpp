// A site's retained messages: all in memory, and written through to the store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/flow/flow_services.hpp"
#include "core/link/link_services.hpp"
#include "core/routing/topic_tree.hpp"

namespace freshgate::core {

class RetainedStore final : public Actor {
 public:
  // The values that matched a filter at one moment. It keeps none alive.
  struct Selection {
    std::vector<std::weak_ptr<const StateValue>> values;  // the first to be sent is last
  };

  RetainedStore(LinkServices& links, FlowServices& flows, const UpstreamSettings& upstream,
                std::vector<StateValue> stored);

  // Null if there is none, or it has expired.
  const StateValue* find(std::string_view topic) const;
  Selection select(std::string_view filter) const;
  // Nothing once it has expired.
  std::optional<Message> as_message(const StateValue& value) const;
  void visit_all(const std::function<void(const StateValue&)>& visit) const;
  std::size_t size() const { return count_; }
  // A value has lately found no room, and would still find none.
  bool is_full() const;

  // An empty payload clears the topic. Returns the commit that its sender's acknowledgement must wait for.
  Ticket put(const Message& message, Retainer retainer, std::string_view sender);
  // Says whether there was such a value.
  bool clear(std::string_view topic);
  // After a change of policy, or of what is known about the time between boots.
  void review();

  bool saved() const { return save_at_ == never; }
  // What has changed is written at once.
  void stop();

  void step(Alarm& alarm) override;
  void check_invariants() const;

 private:
  using Unsaved = std::map<std::string, std::uint64_t, std::less<>>;  // topics, and the sizes of their rows
  struct Slot {
    std::shared_ptr<const StateValue> value;
    std::pair<Instant, std::uint64_t> expiry_key{never, 0};
    std::uint64_t row_size = 0;  // 0 without a row
  };
  struct Refusal {
    Instant time = long_ago;
    std::uint64_t size = 0;
  };

  Instant now() const { return flows_.clock.now(); }
  Instant deadline_of(const StateValue& value) const;
  bool has_room(const StateValue& value, const Slot* old) const;
  Ticket refuse(const StateValue& value);
  Ticket record_loss(const StateValue& value, DropReason reason, std::string_view cause);
  void fill(Slot& slot, StateValue value);
  void vacate(Slot& slot);
  // Returns whether that has to be written.
  bool erase(std::string_view topic);
  bool disk_takes(std::uint64_t size, std::uint64_t freed) const;
  Ticket save_by(Instant moment);
  Ticket save_change(std::string_view topic, Instant due);
  void save_one(Unsaved::iterator unsaved);

  LinkServices& links_;
  FlowServices& flows_;
  std::string upstream_;
  std::string own_client_id_;
  TopicTree<Slot> tree_;
  std::map<std::pair<Instant, std::uint64_t>, Slot*> by_deadline_;
  Unsaved unsaved_;
  std::size_t count_ = 0;
  std::uint64_t bytes_ = 0;
  std::int64_t growth_ = 0;  // of the rows, since the disk last had room
  std::uint64_t serial_ = 0;
  Ticket last_save_ = 0;
  Instant save_at_ = never;
  Refusal last_refusal_;
  Instant last_record_ = long_ago;
  bool stopping_ = false;
};

// Whether they say the same, whatever remains of their expiry.
bool same_content(const StateValue& value, const Message& message);

}  // namespace freshgate::core
