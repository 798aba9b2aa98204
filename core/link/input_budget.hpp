// Counts the large input that connections hold but that cannot be handled yet, such as most of a packet.
#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>

namespace freshgate::core {

class Connection;

class InputBudget {
 public:
  void add(Connection& connection, std::size_t bytes) {
    places_.emplace(&connection, holders_.insert(holders_.end(), {&connection, bytes}));
    bytes_ += bytes;
  }

  void remove(const Connection& connection) {
    const auto place = places_.extract(&connection);
    if (!place) return;
    bytes_ -= place.mapped()->bytes;
    holders_.erase(place.mapped());
  }

  // The one that has been silent longest gives way, so that stalled senders cannot keep the others out.
  // A single one is bounded by the packet size alone.
  Connection* in_excess_of(std::size_t limit) const {
    return bytes_ > limit && holders_.size() > 1 ? holders_.front().connection : nullptr;
  }

 private:
  struct Holder {
    Connection* connection;
    std::size_t bytes;
  };

  std::list<Holder> holders_;
  std::unordered_map<const Connection*, std::list<Holder>::iterator> places_;
  std::size_t bytes_ = 0;
};

}  // namespace freshgate::core
