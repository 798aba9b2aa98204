// A device's subscriptions: the table, and the SUBSCRIBE and UNSUBSCRIBE packets that are on their way.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/lane.hpp"
#include "core/session/overlap.hpp"

namespace freshgate::core {

class Subscriptions {
 public:
  Subscriptions(Context& context, Session& session, SessionRecord& record)
      : context_(context), session_(session), record_(record) {}

  // From the device. While cut off they are answered here, and the broker hears of them later.
  void subscribe(const codec::Subscribe& packet, bool cut_off);
  void unsubscribe(const codec::Unsubscribe& packet, bool cut_off);
  // From the broker. False if it refuses a subscription that the device was told it has.
  bool on_suback(const codec::Suback& packet, Connection* device);
  void on_unsuback(const codec::Unsuback& packet, Connection* device);

  // Queues what the broker has missed, or may have forgotten, ahead of everything else.
  void resync();
  void device_left();
  void broker_left();
  // The broker ended the connection, as hosted ones do to refuse a SUBSCRIBE. True if one that was made
  // while cut off may be the cause.
  bool suspect_unanswered();
  void clear();

  // Where the next request stands among the device's messages.
  Sequence next_position();
  // False if the broker has enough to answer for now.
  bool send_next(Connection& broker);
  // Sends the answers that are made here, once they are committed.
  void answer_locally(Connection& device);

  std::size_t pending() const { return requests_.size(); }
  // Reading from the device should pause.
  bool overloaded() const;
  bool any_unsynced() const;
  bool any_shared() const;
  bool may_bring_commands() const;
  // What a broker before MQTT 5 cannot do for the device: adds subscription identifiers to `properties`,
  // and says whether a retained message is wanted at all.
  bool emulate_options(const codec::Publish& publish, std::string& properties) const;
  // Whether the device has just been given this message for another of its subscriptions.
  bool is_copy(const codec::Publish& publish) {
    return copies_ && !publish.retain && copies_->is_copy(publish, record_.subscriptions);
  }
  // The last message was not kept, so its next copy counts.
  void forget_last_message() {
    if (copies_) copies_->reset();
  }
  void watch_for_copies();

 private:
  struct Item {
    SubscriptionRecord subscription;
    bool existed = false;
  };
  struct Request {
    Sequence position = 0;
    std::vector<Item> items;
    std::string properties;
    std::vector<codec::ReasonCode> local_answer;     // if it is not for the broker
    std::vector<codec::ReasonCode> earlier_answers;  // to the parts before this one
    std::size_t bytes = 0;                           // of its items
    Ticket ticket = 0;
    codec::PacketId device_id = 0;  // 0 if no device awaits the answer
    codec::PacketId broker_id = 0;  // 0 until it is sent
    bool subscribes = false;
    bool continued = false;  // the next request is the rest of the same packet
    bool promised = false;   // the device has been told that it is done
  };
  using Requests = std::list<Request>;

  SubscriptionRecord* find(std::string_view filter);
  void erase(std::string_view filter);
  bool is_pending(codec::PacketId device_id, bool subscribes) const;
  bool fits(const codec::Subscribe& packet);
  Requests::iterator awaiting(codec::PacketId broker_id, bool subscribes);
  Requests::iterator next_unsent();
  void finish(Requests::iterator request);
  void split_by_identifier(Requests::iterator request);
  void send_retained(const Item& item);
  Ticket changed();

  Context& context_;
  Session& session_;
  SessionRecord& record_;
  Requests requests_;
  std::unique_ptr<CopyDetector> copies_;
  codec::PacketId last_id_ = max_publish_id;
  std::uint8_t strikes_ = 0;
};

}  // namespace freshgate::core
