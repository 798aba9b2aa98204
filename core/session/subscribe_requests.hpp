// The SUBSCRIBE and UNSUBSCRIBE packets that are on their way: relayed, or answered here and passed on later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "core/flow/delivery.hpp"
#include "core/session/subscriptions.hpp"

namespace freshgate::core {

class SubscribeRequests {
 public:
  SubscribeRequests(FlowServices& services, SessionHandle& session, const ClientProfile& profile,
                    Subscriptions& table)
      : services_(services), session_(session), profile_(profile), table_(table) {}

  // From the device. While cut off they are answered here, and the broker hears of them later.
  // `make_room(bytes)` is asked before the table grows.
  void subscribe(const codec::Subscribe& packet, bool cut_off,
                 const std::function<bool(std::uint64_t)>& make_room);
  void unsubscribe(const codec::Unsubscribe& packet, bool cut_off);
  // From the broker. False if it refuses a subscription that the device was told it has.
  bool on_suback(const codec::Suback& packet, Connection* device);
  // Before that: the filters for which it now sends what it retains, and when they were sent.
  void visit_answered(const codec::Suback& packet,
                      const std::function<void(std::string_view, Sequence)>& visit);
  void on_unsuback(const codec::Unsuback& packet, Connection* device);

  // Queues what the broker has missed, or may have forgotten, ahead of everything else.
  void resync();
  void device_left();
  void broker_left();
  enum class Blame : std::uint8_t { none, suspected, given_up };
  // The broker ended the connection, as hosted ones do to refuse a SUBSCRIBE. One that the device was told
  // it has is tried again, and given up in the end.
  Blame blame_unanswered();
  // With the table.
  void clear();
  void refresh_table() { table_.refresh(*services_.settings.policy, session_.client_id(), profile_); }

  // Where the next request stands among the device's messages.
  Sequence next_position();
  // False if the broker has enough to answer for now. A subscription without an identifier gets `tag`, unless
  // 0.
  bool send_next(Connection& broker, std::uint32_t tag, bool marks_replays);
  // Sends the answers that are made here, once they are committed.
  void answer_locally(Connection& device,
                      const std::function<void(const SubscriptionRecord&)>& send_retained);

  bool empty() const { return requests_.empty(); }
  bool any_awaited_by_device() const;
  // Reading from the device should pause.
  bool overloaded() const;

 private:
  struct Item {
    SubscriptionRecord subscription;
    bool existed = false;
    bool wants_retained() const;
  };
  struct Request {
    Sequence position = 0;
    Sequence sent_at = 0;
    std::vector<Item> items;
    std::string properties;
    std::vector<codec::ReasonCode> local_answer;     // if it is not for the broker
    std::vector<codec::ReasonCode> earlier_answers;  // to the parts before this one
    std::size_t bytes = 0;                           // of its items
    std::uint64_t fingerprint = 0;                   // of the whole packet
    Ticket ticket = 0;
    codec::PacketId device_id = 0;  // 0 if no device awaits the answer
    codec::PacketId broker_id = 0;  // 0 until it is sent
    bool subscribes = false;
    bool continued = false;  // the next request is the rest of the same packet
    bool promised = false;   // the device has been told that it is done
  };
  using Requests = std::list<Request>;

  bool is_repeat(std::uint64_t print, bool subscribes) const;
  codec::SubscriptionOptions options_for_broker(const Item& item) const;
  Request& begin(codec::PacketId device_id, codec::Properties properties, bool subscribes);
  Requests::iterator awaiting(codec::PacketId broker_id, bool subscribes);
  Requests::iterator next_unsent();
  codec::PacketId draw_id();
  void ask_for_marked_replays(Connection& broker, const Item& item);
  void finish(Requests::iterator request);
  bool may_answer(const Request& request) const;
  void split_by_identifier(Requests::iterator request);
  Ticket table_changed();

  FlowServices& services_;
  SessionHandle& session_;
  const ClientProfile& profile_;
  Subscriptions& table_;
  Requests requests_;
  Ticket news_ = 0;  // of the last change that the broker does not have
  codec::PacketId last_id_ = max_publish_id;
  std::uint8_t strikes_ = 0;
};

}  // namespace freshgate::core
