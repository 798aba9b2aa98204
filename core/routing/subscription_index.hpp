// Who at a site is to get a message on a topic, and how.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/routing/topic_tree.hpp"
#include "core/session/session_parts.hpp"
#include "policy/access/permissions.hpp"

namespace freshgate::core {

struct Subscriber {
  SessionParts& session;
  policy::Permissions permissions;
  // For the index: where it stands in the result of which search.
  std::uint64_t search = 0;
  std::size_t place = 0;
};

class SubscriptionIndex {
 public:
  struct Match {
    Subscriber* subscriber = nullptr;
    codec::QoS qos = codec::QoS::at_most_once;
    bool retain_as_published = false;
    std::string identifiers;  // as MQTT 5 properties
  };

  // Replaces its subscription with the same filter.
  void add(Subscriber& subscriber, const SubscriptionRecord& subscription);
  void remove(const Subscriber& subscriber, std::string_view filter);

  // One match for each subscriber, however many of its filters overlap, and one for each shared subscription.
  // The result lasts until the next call.
  const std::vector<Match>& match(std::string_view topic, const Subscriber* sender);
  // Those whom the ACL kept from that topic, though it is plainly what they subscribed for.
  const std::vector<Subscriber*>& refused() const { return refused_; }
  // All who could be among those, each once. It takes nobody's turn.
  std::vector<std::string_view> client_ids_for(std::string_view topic, const Subscriber& sender) const;

 private:
  struct Member {
    Subscriber* subscriber;
    codec::SubscriptionOptions options;
    std::uint32_t identifier;
    bool sifts;  // it leaves it to the ACL to pick its own topics from a wide filter
  };
  struct Group {
    std::map<SessionId, Member> members;
    SessionId last_chosen = 0;
  };
  // By what stands before the filter: "$share/NAME/", or nothing for those who do not share.
  using Groups = std::map<std::string, Group, std::less<>>;

  struct TopicHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };

  template <class Index, class Visit>
  static void visit(Index& index, std::string_view topic, const Visit& visit_groups);
  static const Member* choose(Group& group, std::string_view topic);
  static void merge(const Member& member, Match& match);
  void include(const Member& member, std::string_view topic);

  // Most filters name one topic, and need no node for each level.
  std::unordered_map<std::string, Groups, TopicHash, std::equal_to<>> exact_;
  TopicTree<Groups> wildcards_;
  std::vector<Match> matches_;
  std::vector<Subscriber*> refused_;
  std::uint64_t search_ = 0;
};

}  // namespace freshgate::core
