// The queue of things to happen.
#include "tests/sim/engine.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <tuple>
#include <utility>

namespace freshgate::sim {
namespace {

// Far more than any honest run needs.
constexpr std::uint64_t most_appointments = 5'000'000;

constexpr auto is_later = [](const auto& one, const auto& other) {
  return std::tie(one.time, one.number) > std::tie(other.time, other.number);
};

}  // namespace

std::uint64_t Random::next() {
  std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15ULL;
  mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EBULL;
  return mixed ^ (mixed >> 31U);
}

void Engine::at(Time time, std::function<void()> action) {
  if (free_slots_.empty()) {
    free_slots_.push_back(actions_.size());
    actions_.emplace_back();
  }
  actions_[free_slots_.back()] = std::move(action);
  heap_.push_back({std::max(time, now_), ++appointments_made_, free_slots_.back()});
  free_slots_.pop_back();
  std::push_heap(heap_.begin(), heap_.end(), is_later);
  if (appointments_made_ > most_appointments) fail("no spinning", "the run has too many events");
}

void Engine::run_for(Duration span) {
  const Time end = now_ + span;
  while (failure_.empty() && !heap_.empty() && heap_.front().time <= end) {
    std::pop_heap(heap_.begin(), heap_.end(), is_later);
    const Appointment next = heap_.back();
    heap_.pop_back();
    now_ = next.time;
    free_slots_.push_back(next.slot);
    std::exchange(actions_[next.slot], nullptr)();
  }
  if (failure_.empty()) now_ = end;
}

void Engine::note(std::string_view who, std::string_view what) const {
  if (!tracing_ || !failure_.empty()) return;
  std::printf("%9s %-16s %s\n", seconds_text(now_).c_str(), std::string(who).c_str(),
              std::string(what).c_str());
}

void Engine::fail(std::string_view invariant, const std::string& detail) {
  if (failure_.empty())
    failure_ = "[" + std::string(invariant) + "] at " + seconds_text(now_) + ": " + detail;
}

std::string seconds_text(Duration duration) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3f", std::chrono::duration<double>(duration).count());
  return text.data();
}

}  // namespace freshgate::sim
