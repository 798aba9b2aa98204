// The last value of each state topic, and who may be given it while the broker is away.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "core/session/context.hpp"

namespace freshgate::core {

class StateValues final : public Actor {
 public:
  StateValues(Context& context, std::vector<StateValue> stored);

  // The broker has delivered `entry` to this identity.
  void keep(std::string_view upstream, std::uint64_t identity_tag, const Entry& entry);
  // This identity has been sent, or has itself retained, something else on the topic.
  void outdate(std::string_view upstream, std::uint64_t identity_tag, std::string_view topic);
  // Visits the values on `filter` that are exactly what the broker last delivered to this identity.
  void visit_readable(std::string_view upstream, std::uint64_t identity_tag, std::string_view filter,
                      const std::function<void(const StateValue&)>& visit) const;
  void visit_all(const std::function<bool(const StateValue&)>& visit) const;
  void forget_reader(std::uint64_t identity_tag);

  std::size_t size() const { return slots_.size(); }
  bool saved() const { return save_at_ == never; }
  void step(Alarm& alarm) override;

 private:
  struct Slot {
    StateValue value;
    std::uint64_t fingerprint = 0;
    bool changed = false;
    bool on_disk = false;
  };
  using Slots = std::list<Slot>;
  using Key = std::pair<std::string_view, std::string_view>;  // topic and upstream, viewing the slot

  Slots::iterator insert(StateValue value);
  void erase(Slots::iterator slot);
  void remove_reader(Slots::iterator slot, std::uint64_t identity_tag);
  void mark_changed(Slot& slot);
  void trim();
  Instant deadline_of(const StateValue& value) const;

  Context& context_;
  Slots slots_;  // least recently set first
  std::map<Key, Slots::iterator> by_topic_;
  std::uint64_t bytes_ = 0;
  Instant save_at_ = never;
  Instant sweep_at_ = never;
};

}  // namespace freshgate::core
