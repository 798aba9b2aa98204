// A message and what has been read from it. Each of its parts is scanned once at most, on first use, so its
// cost does not grow with the number of rules.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory_resource>
#include <string_view>
#include <tuple>

#include "policy/phrase_index.hpp"
#include "policy/rule.hpp"
#include "policy/source_index.hpp"

namespace freshgate::policy {

// Everything that some rules may ask of a message.
struct ScanPlan {
  ScanPlan() = default;
  explicit ScanPlan(const std::vector<Rule>& rules);

  SourceIndex sources;
  std::array<PhraseIndex, 2> phrases;  // of `contains`, by `ignore_case`
};

// The plan and the message must outlive it. With a few sources it allocates nothing.
class ScannedMessage {
 public:
  ScannedMessage(const ScanPlan& plan, const Message& message) : plan_(plan), message_(message) {}

  const Message& message() const { return message_; }
  // The source and the phrase are the plan's. A repeated value carries its first occurrence.
  Value read(const Source& source);
  bool contains(const Value& value, std::string_view phrase, bool ignore_case);
  // Calls `use` with this message as if each element of the list were its payload.
  void for_each_element(const Source& list, const std::function<void(ScannedMessage&)>& use);

 private:
  using SearchKey = std::tuple<const void*, std::size_t, std::uint64_t, Value::Form, bool>;

  const Sighting& scanned(const Source& source);
  Sighting scan(const Source& source);
  void note(const SourceIndex::NodeId* node, const Value& value);
  void scan_user_properties(const SourceIndex::Node& wanted);
  void scan_topic_params(const SourceIndex::Node& wanted);
  Sighting::Damage scan_protobuf(std::string_view message, const SourceIndex::Node& wanted);

  const ScanPlan& plan_;
  const Message& message_;
  std::array<std::byte, 1024> first_block_;
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
  Sightings sightings_{&memory_};
  std::pmr::map<SearchKey, PhraseIndex::Found> searches_{&memory_};
  std::optional<Value> whole_payload_;
};

}  // namespace freshgate::policy
