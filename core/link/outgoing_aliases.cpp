// Brokers offer few aliases, so they go to the topics that are first to repeat.
#include "core/link/outgoing_aliases.hpp"

#include <algorithm>

#include "codec/encode.hpp"
#include "util/hash.hpp"

namespace freshgate::core {
namespace {

constexpr std::size_t max_outgoing_aliases = 1024;
constexpr std::size_t longest_topic_for_alias = 256;
constexpr std::size_t max_topics_counted = 4096;
// Twice is only a device's "offline" and "online".
constexpr unsigned uses_for_alias = 3;
constexpr std::size_t alias_property_size = 3;

}  // namespace

OutgoingAliases::OutgoingAliases(std::uint32_t offered, std::size_t max_packet_size)
    : maximum_(std::min<std::size_t>(offered, max_outgoing_aliases)), max_packet_size_(max_packet_size) {}

codec::Publish OutgoingAliases::shorten(const codec::Publish& publish) {
  // The property can also lengthen two length fields.
  if (publish.topic.size() <= alias_property_size + 2) return publish;
  codec::Publish shorter = publish;
  auto known = aliases_.find(publish.topic);
  if (known != aliases_.end()) {
    shorter.topic = {};
  } else if (has_earned_one(publish.topic) &&
             codec::encoded_size(publish, codec::Version::v5) + alias_property_size + 2 <= max_packet_size_) {
    known = aliases_.emplace(publish.topic, static_cast<std::uint16_t>(aliases_.size() + 1)).first;
  } else {
    return publish;
  }
  properties_ = publish.properties.bytes();
  codec::PropertyWriter(properties_).add(codec::PropertyId::topic_alias, known->second);
  shorter.properties = codec::Properties(properties_);
  return shorter;
}

bool OutgoingAliases::has_earned_one(std::string_view topic) {
  if (aliases_.size() == maximum_ || topic.size() > longest_topic_for_alias) return false;
  if (uses_.size() == max_topics_counted) uses_.clear();
  return ++uses_[util::Hash64().add(topic).value()] >= uses_for_alias;
}

}  // namespace freshgate::core
