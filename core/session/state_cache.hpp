// The last value of each state topic, and who may be given it while the broker is away.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "core/flow/screening.hpp"

namespace freshgate::core {

class StateCache final : public Actor {
 public:
  // An identity at an upstream. It may be given only what the broker has delivered to it.
  struct Reader {
    std::string_view upstream;
    std::uint64_t identity_tag;
  };

  StateCache(Host& host, const Clock& clock, Scheduler& scheduler, WriteBatch& writes, const Quota& quota,
             const Settings& settings, std::vector<StateValue> stored);

  // For every message from the broker, and from a device.
  void on_delivered(const Reader& reader, const codec::Publish& publish, const Screening& screening);
  void on_published(const Reader& reader, std::string_view topic, const Screening& screening) {
    // It has replaced the value at the broker.
    if (screening.retain && screening.result == Screening::Result::passed) outdate(reader, topic);
  }
  // The broker has answered a SUBSCRIBE for which it sends what it retains. A value that it has not delivered
  // since `sent_at`, and does not now, has been cleared there.
  void on_subscribed(const Reader& reader, std::string_view filter, Sequence sent_at);
  // The values for this subscription that are exactly what the broker last delivered to this reader.
  std::vector<Message> read(const Reader& reader, std::string_view client_id,
                            const SubscriptionRecord& subscription) const;
  void visit_all(const std::function<bool(const StateValue&)>& visit) const;
  // For all its readers. Says whether there was such a value.
  bool clear(std::string_view upstream, std::string_view topic);
  void forget_reader(std::uint64_t identity_tag);

  std::size_t size() const { return slots_.size(); }
  bool saved() const { return save_at_ == never; }
  // What has changed is written at once.
  void stop();

  void step(Alarm& alarm) override;
  void check_invariants() const;

 private:
  enum class Row : std::uint8_t {
    none,
    right,  // though it may lack a reader
    wrong,
  };
  struct Slot {
    StateValue value;
    std::uint64_t fingerprint = 0;
    Sequence delivered_at = 0;
    std::vector<std::uint64_t> doubted_for;  // readers
    bool changed = false;
    Row row = Row::none;
  };
  using Slots = std::list<Slot>;
  using Key = std::pair<std::string_view, std::string_view>;  // topic and upstream, viewing the slot

  void update(const Reader& reader, const codec::Publish& publish, const Screening& screening, bool dropped);
  void keep(const Reader& from, const codec::Publish& publish, Instant deadline);
  void outdate(const Reader& reader, std::string_view topic);
  Slots::iterator insert(StateValue value);
  void erase_row(Slot& slot);
  void erase(Slots::iterator slot);
  void remove_reader(Slots::iterator slot, std::uint64_t identity_tag);
  void mark_changed(Slot& slot);
  void trim();
  void settle_doubts();
  std::vector<Slots::iterator> matching(const Reader& reader, std::string_view filter) const;
  Instant deadline_of(const StateValue& value) const;

  Host& host_;
  const Clock& clock_;
  Scheduler& scheduler_;
  WriteBatch& writes_;
  const Quota& quota_;
  const Settings& settings_;
  Slots slots_;  // least recently set first
  std::map<Key, Slots::iterator> by_topic_;
  std::uint64_t bytes_ = 0;
  Instant save_at_ = never;
  Instant sweep_at_ = never;
  Instant doubts_end_at_ = never;
  bool stopping_ = false;
};

}  // namespace freshgate::core
