// A device's subscriptions, and how far the broker knows of each.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/runtime/settings.hpp"
#include "core/session/client_profile.hpp"
#include "core/session/overlap.hpp"

namespace freshgate::core {

// Whether the broker can send a session any.
enum class Commands : std::uint8_t {
  none,
  possible,  // by a subscription that was made there, directly or by the broker itself
  expected,
};

class Subscriptions {
 public:
  explicit Subscriptions(const SessionRecord& record)
      : all_(record.subscriptions),
        incomplete_(record.subscriptions_unknown),
        doubted_(record.subscriptions_doubted) {}
  void write_to(SessionRecord& record) const;

  const std::vector<SubscriptionRecord>& all() const { return all_; }
  SubscriptionRecord* find(std::string_view filter);
  bool has_room_for(const codec::Subscribe& packet, const Limits& limits);
  bool any_unsynced() const;
  bool any_shared() const;
  // What they count against the quota, and what `packet` would add.
  std::uint64_t bytes() const;
  std::uint64_t bytes_added_by(const codec::Subscribe& packet);
  // `change(subscription)` leaves its filter and identifier alone.
  template <class Change>
  void change_each(Change change) {
    for (SubscriptionRecord& subscription : all_) change(subscription);
  }

  // After any of these, and after a change of policy or version, call refresh().
  void put(SubscriptionRecord subscription);
  void erase(std::string_view filter);
  void erase_unsynced();
  void clear();
  // The session has subscriptions that were made elsewhere, or may have. Returns whether that is news.
  bool mark_incomplete() { return !std::exchange(incomplete_, true); }
  void refresh(const policy::Policy& policy, std::string_view client_id, const ClientProfile& profile);

  // Changes with each refresh().
  std::uint32_t revision() const { return revision_; }
  bool incomplete() const { return incomplete_; }
  Commands commands() const { return commands_; }
  // An unanswered CONNECT may have begun an empty session, so all of them must be repeated.
  bool doubted() const { return doubted_; }
  void set_doubted(bool doubted) { doubted_ = doubted; }

  // What a broker before MQTT 5 cannot do for the device: adds subscription identifiers to `properties`,
  // and says whether a retained message is wanted at all.
  bool emulate_options(const codec::Publish& publish, std::string& properties) const;
  // Whether the device has just been given this message for another of its subscriptions.
  bool is_copy(const codec::Publish& publish) { return !publish.retain && follows_its_copy(publish); }
  // Whatever its retain flag, which under Retain As Published a live message has too.
  bool follows_its_copy(const codec::Publish& publish) { return copies_ && copies_->is_copy(publish, all_); }
  // The last message was not kept, so its next copy counts.
  void forget_last_message() {
    if (copies_) copies_->reset();
  }

  void check_invariants() const;

 private:
  std::vector<SubscriptionRecord> all_;
  std::unique_ptr<CopyDetector> copies_;
  std::uint32_t revision_ = 0;
  bool incomplete_;
  bool doubted_;
  Commands commands_ = Commands::none;
};

}  // namespace freshgate::core
