// Virtual time, seeded chance and the trace: all that makes a run repeat exactly.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/time.hpp"

namespace freshgate::sim {

using namespace std::chrono_literals;
using core::Duration;
using core::UnixTime;

// True time since the run began. The gateway never sees it.
using Time = Duration;
inline constexpr Time far_future{1LL << 50};
inline constexpr UnixTime wall_at_start{1'800'000'000s};

// SplitMix64, because the standard distributions differ between libraries. Draw once in a statement, or
// within braces: compilers differ in the order in which they evaluate arguments.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next();
  std::size_t below(std::size_t bound) { return next() % bound; }
  bool chance(unsigned percent) { return below(100) < percent; }
  Duration between(Duration least, Duration most) {
    return least + Duration(below((most - least).count() + 1));
  }
  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::uint64_t state_;
};

class Engine {
 public:
  explicit Engine(std::uint64_t seed, bool tracing = false) : random(seed), tracing_(tracing) {}

  Time now() const { return now_; }
  UnixTime wall() const { return wall_at_start + now_; }
  // Actions due at the same time run in the order in which they were given.
  void at(Time time, std::function<void()> action);
  void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }
  // Stops early at the first failure.
  void run_for(Duration span);

  bool tracing() const { return tracing_; }
  void note(std::string_view who, std::string_view what) const;

  void fail(std::string_view invariant, const std::string& detail);
  // Empty while every invariant holds.
  const std::string& failure() const { return failure_; }

  Random random;

 private:
  struct Appointment {
    Time time;
    std::uint64_t number;
    std::size_t slot;  // in actions_, so that the heap moves only numbers
  };

  Time now_{0};
  std::uint64_t appointments_made_ = 0;
  std::vector<Appointment> heap_;
  std::vector<std::function<void()>> actions_;
  std::vector<std::size_t> free_slots_;
  bool tracing_;
  std::string failure_;
};

std::string seconds_text(Duration duration);

}  // namespace freshgate::sim
