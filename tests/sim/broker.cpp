// Sessions, wills and queues of the model broker.
#include "tests/sim/broker.hpp"

#include <algorithm>
#include <utility>

#include "codec/topic.hpp"

namespace freshgate::sim {
namespace {

constexpr std::uint32_t for_ever = 0xFFFFFFFF;

bool matches(const std::string& filter, std::string_view topic) {
  return !filter.empty() && codec::topic_matches(filter, topic);
}

}  // namespace

class Broker::Client final : public Wire {
 public:
  Client(Broker& broker, bool is_direct, std::size_t its_node)
      : Wire(broker.engine_, codec::Sender::client), direct(is_direct), node(its_node), broker_(broker) {}

  void watch(Duration patience) {
    broker_.engine_.at(heard_ + patience, [this, patience] {
      if (!is_open()) return;
      if (broker_.engine_.now() < heard_ + patience) return watch(patience);
      broker_.engine_.note("broker", "keep-alive of " + id + " ran out");
      broker_.leave(*this, true);
    });
  }

  bool is_over_rate() {
    const unsigned limit = broker_.options.publishes_per_second;
    if (heard_ >= second_began_ + 1s) {
      second_began_ = heard_;
      publishes_ = 0;
    }
    return limit != 0 && ++publishes_ > limit;
  }

  bool direct;
  std::size_t node;
  Time next_pump = far_future;
  std::string id;
  Session* session = nullptr;
  std::size_t window = 0;

 private:
  void on_packet(const codec::Packet& packet) override {
    heard_ = broker_.engine_.now();
    broker_.handle(*this, packet);
  }
  void on_lost() override { broker_.leave(*this, true); }

  Broker& broker_;
  Time heard_{0};
  Time second_began_ = -1s;
  unsigned publishes_ = 0;
};

Broker::Broker(Engine& engine) : engine_(engine) {}
Broker::~Broker() = default;

Socket::Listener Broker::listener(bool direct, std::size_t node) {
  return [this, direct, node](Socket& socket) {
    if (engine_.now() < down_until_.at(node)) return;
    Client& client = *clients_.emplace_back(std::make_unique<Client>(*this, direct, node));
    client.socket = &socket;
    socket.attach(client);
  };
}

void Broker::go_down(Duration downtime, bool keeps_sessions) {
  engine_.note("broker", keeps_sessions ? "goes down" : "goes down, and loses its sessions");
  down_until_.fill(engine_.now() + downtime);
  for (const auto& [client_id, session] : sessions_) {
    if (session.will && session.client != nullptr) on_will_lost.tell(client_id);
  }
  for (const auto& client : clients_) {
    if (client->is_open()) leave(*client, false);
  }
  while (!keeps_sessions && !sessions_.empty()) end_session(std::string(sessions_.begin()->first));
}

void Broker::lose_node(std::size_t node, Duration downtime) {
  engine_.note("broker", "node " + std::to_string(node) + " goes down");
  down_until_.at(node) = std::max(down_until_.at(node), engine_.now() + downtime);
  for (const auto& client : clients_) {
    if (client->is_open() && client->node == node) leave(*client, true);
  }
}

const Broker::Grant* Broker::Session::grant_for(std::string_view topic) const {
  for (const auto& [filter, grant] : subscriptions) {
    if (matches(filter, topic)) return &grant;
  }
  return nullptr;
}

bool Broker::is_subscribed(const std::string& client_id) const {
  return has_session(client_id) && !sessions_.at(client_id).subscriptions.empty();
}

bool Broker::has_will(const std::string& client_id) const {
  return has_session(client_id) && sessions_.at(client_id).will;
}

std::size_t Broker::waiting_for(const std::string& client_id) const {
  return has_session(client_id) ? sessions_.at(client_id).outgoing.size() : 0;
}

std::size_t Broker::connections() const {
  return std::ranges::count_if(sessions_, [](const auto& named) { return named.second.client != nullptr; });
}

Socket* Broker::socket_of(const std::string& client_id) const {
  const Client* client = has_session(client_id) ? sessions_.at(client_id).client : nullptr;
  return client == nullptr ? nullptr : client->socket;
}

std::string Broker::retained(const std::string& topic) const {
  return retained_.contains(topic) ? retained_.at(topic).letter.payload : "";
}

ReasonCode Broker::admit(const codec::Connect& connect) const {
  if (connect.version == Version::v5 && !options.speaks_v5) return ReasonCode::unsupported_protocol_version;
  if (connect.version != Version::v5 && connect.client_id.empty() && !connect.clean_start)
    return ReasonCode::client_identifier_not_valid;
  const auto known = passwords.find(std::string(connect.user_name.value_or("")));
  const bool wrong = known != passwords.end() && connect.password != known->second;
  if (wrong) return ReasonCode::bad_user_name_or_password;
  return objects_to ? objects_to(connect) : ReasonCode::success;
}

std::string Broker::connack_properties() const {
  std::string properties;
  codec::PropertyWriter writer(properties);
  if (options.receive_maximum != 0) writer.add(PropertyId::receive_maximum, options.receive_maximum);
  if (options.make == BrokerOptions::Make::mosquitto) writer.add(PropertyId::topic_alias_maximum, 10);
  if (options.make == BrokerOptions::Make::aws) writer.add(PropertyId::maximum_qos, 1);
  if (options.identifiers == BrokerOptions::Identifiers::never)
    writer.add(PropertyId::subscription_identifier_available, 0);
  return properties;
}

void Broker::log_in(Client& client, const codec::Connect& connect) {
  if (leaves_open_on && leaves_open_on(connect, client)) return;
  if (closes_on && closes_on(connect)) return client.socket->close();
  if (const ReasonCode reason = admit(connect); reason != ReasonCode::success) {
    if (!options.speaks_v5) client.version = Version::v3_1_1;
    if (!options.refuses_by_closing || reason != ReasonCode::bad_user_name_or_password)
      client.send(codec::Connack{.reason = reason});
    return client.socket->close();
  }
  client.id = connect.client_id;
  if (scopes_ids_by_user) client.id.append("@").append(connect.user_name.value_or(""));
  if (has_session(client.id)) {
    Session& old = sessions_.at(client.id);
    if (old.client != nullptr) take_over(old, client);
    if (connect.clean_start || old.expiry_s == 0) end_session(client.id);
  }
  const bool present = has_session(client.id);
  if (!present) on_session_created.tell(client.id);
  if (!present && client.direct) on_direct_session_created.tell(client.id);
  Session& session = sessions_[client.id];
  session.client = &client;
  session.visit = ++visits_;
  session.expiry_s = connect.version == Version::v5
                         ? connect.properties.number(PropertyId::session_expiry_interval).value_or(0)
                         : (connect.clean_start ? 0 : for_ever);
  if (session.will && session.direct) on_will_lost.tell(client.id);
  session.will.reset();
  session.direct = client.direct;
  if (connect.will) {
    session.will = Letter::of(*connect.will);
    session.will_delay_s = connect.will->properties.number(PropertyId::will_delay_interval).value_or(0);
  }
  client.session = &session;
  client.window = std::min<std::size_t>(
      options.window, connect.properties.number(PropertyId::receive_maximum).value_or(65'535));
  if (connect.keep_alive_s != 0) client.watch(connect.keep_alive_s * 1500ms);

  const std::string properties = connack_properties();
  client.send(codec::Connack{.session_present = present, .properties = codec::Properties(properties)});
  session.outgoing.resume(engine_.now());
  hand_over(session);
}

void Broker::take_over(Session& session, const Client& newcomer) {
  Client& old = *std::exchange(session.client, nullptr);
  engine_.note("broker", "takeover of " + old.id);
  if (old.direct != newcomer.direct) on_takeover.tell(old.id, old.direct);
  if (options.announces_takeover && old.version == Version::v5) {
    old.send(codec::Disconnect{ReasonCode::session_taken_over, {}});
  }
  old.session = nullptr;
  old.socket->close();
  if (options.will_on_takeover && session.will_delay_s == 0) publish_will(session);
  if (session.will && old.direct) on_will_lost.tell(old.id);
  session.will.reset();
}

void Broker::leave(Client& client, bool with_will) {
  client.socket->close();
  Session* session = std::exchange(client.session, nullptr);
  if (session == nullptr) return;
  session->client = nullptr;
  if (!with_will) session->will.reset();
  begin_absence(client.id);
}

void Broker::begin_absence(const std::string& client_id) {
  Session& session = sessions_.at(client_id);
  if (session.will_delay_s == 0) publish_will(session);
  if (session.expiry_s == 0) return end_session(client_id);
  const auto still_away = [this, client_id, visit = session.visit] {
    return has_session(client_id) && sessions_.at(client_id).visit == visit;
  };
  if (session.will) {
    engine_.after(std::chrono::seconds(session.will_delay_s), [this, client_id, still_away] {
      if (still_away()) publish_will(sessions_.at(client_id));
    });
  }
  engine_.after(std::chrono::seconds(session.expiry_s), [this, client_id, still_away] {
    if (still_away()) end_session(client_id);
  });
}

void Broker::publish_will(Session& session) {
  if (session.will) publish(*std::exchange(session.will, std::nullopt));
}

void Broker::end_session(const std::string& client_id) {
  engine_.note("broker", "session of " + client_id + " ends");
  auto ended = sessions_.extract(client_id);
  if (options.routes_on_pubrel) {
    for (const auto& [id, letter] : ended.mapped().incoming) on_forgotten.tell(letter);
  }
  publish_will(ended.mapped());
}

void Broker::handle(Client& client, const codec::Packet& packet) {
  if (const auto* connect = std::get_if<codec::Connect>(&packet)) return log_in(client, *connect);
  if (client.session == nullptr) return engine_.fail("protocol", describe(packet) + " came before CONNECT");
  if (const auto* message = std::get_if<codec::Publish>(&packet)) return take(client, *message);
  if (const auto* ack = std::get_if<codec::Ack>(&packet)) return settle(client, *ack);
  if (const auto* request = std::get_if<codec::Subscribe>(&packet)) return subscribe(client, *request);
  if (std::holds_alternative<codec::Pingreq>(packet)) return client.send(codec::Pingresp{});
  if (const auto* request = std::get_if<codec::Unsubscribe>(&packet)) {
    for (const auto filter : request->filters) client.session->subscriptions.erase(std::string(filter));
    client.send(codec::Unsuback{request->packet_id, std::vector<ReasonCode>(request->filters.size()), {}});
  } else if (const auto* goodbye = std::get_if<codec::Disconnect>(&packet)) {
    std::uint32_t& expiry_s = client.session->expiry_s;
    const auto new_expiry_s =
        goodbye->properties.number(PropertyId::session_expiry_interval).value_or(expiry_s);
    if (expiry_s == 0 && new_expiry_s != 0) engine_.fail("protocol", "DISCONNECT prolongs a session of 0 s");
    expiry_s = new_expiry_s;
    leave(client, goodbye->reason != ReasonCode::success);
  }
}

void Broker::take(Client& client, const codec::Publish& publish) {
  const Letter letter = Letter::of(publish);
  const bool is_excess = publish.qos != QoS::at_most_once && !client.direct && client.is_over_rate() &&
                         !client.session->incoming.contains(publish.packet_id);
  if (!client.direct) (is_excess ? on_throttled : on_received).tell(letter);
  if (matches(fatal_filter, letter.topic)) return leave(client, true);
  if (is_excess && client.version != Version::v5) return;
  const bool denied = is_excess || (client.version == Version::v5 && matches(denied_filter, letter.topic));
  const bool twice = publish.qos == QoS::exactly_once;
  if (!denied && !twice) route(client, letter);
  if (!denied && twice && client.session->incoming.emplace(publish.packet_id, letter).second &&
      !options.routes_on_pubrel) {
    route(client, letter);
  }
  if (publish.qos == QoS::at_most_once) return;
  const ReasonCode refusal = is_excess ? ReasonCode::quota_exceeded : ReasonCode::not_authorized;
  client.send(codec::Ack{twice ? AckKind::pubrec : AckKind::puback,
                         publish.packet_id,
                         denied ? refusal : ReasonCode::success,
                         {}});
}

void Broker::route(const Client& client, const Letter& letter) {
  if (!client.direct) on_routed.tell(letter);
  distribute(letter, client.session);
}

void Broker::settle(Client& client, const codec::Ack& ack) {
  Session& session = *client.session;
  if (ack.kind == AckKind::pubrel) {
    const auto held = session.incoming.extract(ack.packet_id);
    if (held && options.routes_on_pubrel) route(client, held.mapped());
    return client.send(codec::Ack{AckKind::pubcomp,
                                  ack.packet_id,
                                  held ? ReasonCode::success : ReasonCode::packet_identifier_not_found,
                                  {}});
  }
  if (ack.kind != AckKind::pubrec || codec::is_failure(ack.reason)) {
    if (session.outgoing.finish(ack.packet_id)) hand_over(session);
  } else if (session.outgoing.release(ack.packet_id)) {
    client.send(codec::Ack{.kind = AckKind::pubrel, .packet_id = ack.packet_id});
  }
}

void Broker::subscribe(Client& client, const codec::Subscribe& subscribe) {
  const std::uint32_t identifier =
      subscribe.properties.number(PropertyId::subscription_identifier).value_or(0);
  if (identifier != 0 && options.identifiers == BrokerOptions::Identifiers::never)
    engine_.fail("protocol", "SUBSCRIBE has an identifier, which the broker does not offer");
  codec::Suback answer{.packet_id = subscribe.packet_id};
  for (const auto& [filter, wanted] : subscribe.subscriptions) {
    if (filter == fatal_filter) return leave(client, true);
    answer.reasons.push_back(static_cast<ReasonCode>(wanted.qos));
  }
  client.send(answer);
  for (const auto& [filter, wanted] : subscribe.subscriptions) {
    const Grant grant{wanted.qos, identifier, wanted.no_local, wanted.retain_as_published};
    const bool is_new = client.session->subscriptions.insert_or_assign(std::string(filter), grant).second;
    if (wanted.retain_handling == codec::RetainHandling::do_not_send) continue;
    if (wanted.retain_handling == codec::RetainHandling::send_if_new && !is_new) continue;
    if (!options.replays_for_wildcards && filter.find_first_of("+#") != std::string_view::npos) continue;
    for (const auto& [topic, value] : retained_) {
      if (codec::topic_matches(filter, topic)) offer(*client.session, value, grant);
    }
  }
}

void Broker::publish(Letter letter) {
  distribute(std::move(letter), nullptr);
}

void Broker::distribute(Letter letter, const Session* from) {
  if (engine_.tracing())
    engine_.note("broker", "routes " + letter.topic + " " + letter.payload.substr(0, 60));
  if (!options.speaks_v5) letter.expiry_s.reset();
  Parcel parcel{.letter = std::move(letter)};
  const Letter& sent = parcel.letter;
  if (sent.expiry_s.value_or(0) != 0) parcel.expires = engine_.now() + std::chrono::seconds(*sent.expiry_s);
  if (sent.retain) retained_[sent.topic] = parcel;
  if (sent.retain && sent.payload.empty()) retained_.erase(sent.topic);
  const bool retain = sent.retain;
  for (auto& [client_id, session] : sessions_) {
    const Grant* grant = session.grant_for(sent.topic);
    if (grant == nullptr || (grant->no_local && &session == from)) continue;
    parcel.letter.retain = retain && grant->retain_as_published;
    offer(session, parcel, *grant);
  }
}

void Broker::offer(Session& session, Parcel parcel, const Grant& grant) {
  if (parcel.expires <= engine_.now()) return;
  parcel.letter.qos = std::min(parcel.letter.qos, grant.qos);
  parcel.letter.identifier = grant.identifier;
  if (parcel.letter.qos != QoS::at_most_once) {
    session.outgoing.add(std::move(parcel));
    hand_over(session);
  } else if (session.client != nullptr) {
    transmit(*session.client, parcel, false);
  }
}

void Broker::hand_over(Session& session) {
  if (session.client == nullptr) return;
  if (options.handover == 0ms) return pump(*session.client);
  pump_at(*session.client, engine_.now() + engine_.random.between(0ms, options.handover));
}

void Broker::pump_at(Client& client, Time time) {
  if (time >= client.next_pump) return;
  client.next_pump = time;
  engine_.at(time, [this, &client] {
    if (client.next_pump != engine_.now() || client.session == nullptr) return;
    client.next_pump = far_future;
    pump(client);
  });
}

void Broker::pump(Client& client) {
  Outbox& outbox = client.session->outgoing;

  const auto send = [this, &client](const Parcel& parcel, bool dup) { transmit(client, parcel, dup); };
  pump_at(client, outbox.pump(engine_.now(), options, client.window, send));
  on_pumped.tell(client.id, outbox);
}

void Broker::transmit(Client& client, const Parcel& parcel, bool dup) {
  if (parcel.released) return client.send(codec::Ack{.kind = AckKind::pubrel, .packet_id = parcel.id});
  Letter letter = parcel.letter;
  letter.expiry_s.reset();
  if (parcel.expires != far_future) {
    const Duration left = std::max(parcel.expires - engine_.now(), 0ms);
    letter.expiry_s = static_cast<std::uint32_t>((left + (options.rounds_expiry_down ? 0ms : 999ms)) / 1s);
    if (left == 0ms && options.expired == BrokerOptions::Expired::revived) letter.expiry_s = 1;
  }
  if (options.identifiers == BrokerOptions::Identifiers::when_sent) {
    if (const Grant* grant = client.session->grant_for(letter.topic)) letter.identifier = grant->identifier;
  }
  if (!client.direct) on_sent.tell(letter);
  client.send(letter, parcel.id, dup);
}

}  // namespace freshgate::sim
