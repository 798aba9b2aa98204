// The Topic Aliases that the other end of one connection has set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codec/packets.hpp"

namespace freshgate::core {

class TopicAliases {
 public:
  static constexpr std::uint16_t maximum = 32;
  // Each packet of a few bytes that uses an alias becomes a message with the whole topic.
  static constexpr std::size_t max_device_topic = 1024;

  // Leaves `publish` with its whole topic and no alias. It then views this table and `scratch`.
  std::optional<codec::Error> resolve(codec::Publish& publish, std::string& scratch,
                                      std::size_t max_topic = max_device_topic) {
    using codec::ReasonCode;
    const auto alias = publish.properties.number(codec::PropertyId::topic_alias);
    if (!alias) return std::nullopt;
    if (*alias == 0 || *alias > maximum)
      return {{ReasonCode::topic_alias_invalid, "a Topic Alias is above the maximum"}};
    if (publish.topic.size() > max_topic)
      return {{ReasonCode::topic_alias_invalid, "a Topic Alias stands for at most 1024 bytes"}};
    if (topics_.size() < *alias) topics_.resize(*alias);
    std::string& topic = topics_[*alias - 1];
    if (!publish.topic.empty()) topic = publish.topic;
    if (topic.empty()) return {{ReasonCode::protocol_error, "a Topic Alias has not been set"}};
    publish.topic = topic;
    scratch.clear();
    codec::PropertyWriter(scratch).copy(publish.properties, {codec::PropertyId::topic_alias});
    publish.properties = codec::Properties(scratch);
    return std::nullopt;
  }

 private:
  std::vector<std::string> topics_;
};

}  // namespace freshgate::core
