// Knows the last messages that got through, should their sender repeat one whose acknowledgement it missed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "core/flow/entry.hpp"
#include "core/runtime/fingerprint.hpp"

namespace freshgate::core {

class RepeatMarks {
 public:
  explicit RepeatMarks(const std::vector<std::uint64_t>& stored) : marks_(stored.begin(), stored.end()) {}

  void add(const Entry& entry) {
    if (marks_.size() >= max_marks) marks_.pop_front();
    marks_.push_back(mark_of(entry));
  }
  bool has_packet(const Entry& entry) const { return std::ranges::count(marks_, mark_of(entry)) > 0; }
  // The same topic and payload, under any packet id.
  bool has_content(const Entry& entry) const {
    return std::ranges::count(marks_, mark_of(entry) >> id_bits,
                              [](std::uint64_t mark) { return mark >> id_bits; }) > 0;
  }

  std::vector<std::uint64_t> latest() const {
    return {marks_.end() - static_cast<std::ptrdiff_t>(std::min(marks_.size(), max_stored)), marks_.end()};
  }

 private:
  static constexpr std::size_t max_marks = 4096;
  static constexpr std::size_t max_stored = 32;
  static constexpr unsigned id_bits = 16;

  static std::uint64_t mark_of(const Entry& entry) {
    const std::uint64_t flow = entry.key.session * 2 + index_of(entry.key.direction);
    return fingerprint(flow, {entry.topic, entry.payload}) << id_bits | entry.sender_packet_id;
  }

  std::deque<std::uint64_t> marks_;
};

}  // namespace freshgate::core
