// Writes a journal as a gateway would that had relayed 100 commands a second to 1,000 devices until now.
// Usage: bench_fill_journal DATABASE COUNT
#include <chrono>
#include <cstdio>
#include <random>
#include <string>

#include "proxy/store/database.hpp"

int main(int argc, char** argv) try {
  using namespace freshgate;
  using namespace std::chrono_literals;
  if (argc != 3) throw std::invalid_argument("usage: bench_fill_journal DATABASE COUNT");
  const std::uint64_t count = std::stoull(argv[2]);
  const core::UnixTime now = std::chrono::floor<core::Duration>(std::chrono::system_clock::now());
  store::Database database(argv[1]);
  core::Batch batch{.meta = core::Meta{.next_sequence = count + 1}};
  std::uint64_t& change = batch.meta->journal.last_change;
  std::mt19937 random(std::random_device{}());  // ids that compress no better than real ones
  std::string& items = batch.journal.items;
  for (std::uint64_t number = 1; number <= count; ++number) {
    const core::UnixTime time = now - 10ms * static_cast<std::int64_t>(count - number);
    // The very first is its device's only one, so a search for that has to go all the way back.
    const std::string device = number == 1 ? "seldom" : "device-" + std::to_string(number * 7919 % 1000);
    std::string id = "0b9c1f4e-7a52-4d1b-9e63-100000000001";
    for (char& digit : id) {
      if (number > 1 && digit != '-') digit = "0123456789abcdef"[random() % 16];
    }
    const std::string topic = "site/" + device + "/cmd";
    const std::string payload = R"({"id":")" + id + R"(","action":"open"})";
    core::append_item(items, {number, ++change, time},
                      core::Heading{.qos = codec::QoS::at_least_once,
                                    .upstream = "main",
                                    .receiver = device,
                                    .id = id,
                                    .topic = topic,
                                    .rule = "gate",
                                    .payload = {payload.size(), payload}});
    for (const auto outcome : {core::CommandOutcome::sent, core::CommandOutcome::delivered})
      core::append_item(items, {number, ++change, time}, core::Step{.outcome = outcome});
    if (number % 10'000 != 0 && number != count) continue;
    database.apply(batch);
    items.clear();
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
