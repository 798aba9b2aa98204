// The simulator's command line.
#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/sim/disk.hpp"
#include "tests/sim/site/site_world.hpp"
#include "tests/sim/world.hpp"

namespace {

using namespace freshgate::sim;

constexpr const char* usage =
    "Usage: sim --seeds N [--first S] [--step K] [--failures F] [--jobs J]\n"
    "           run N seeds from S (1), K (1) apart, in J threads (1), and stop after F failures (5)\n"
    "       sim --seed S [--trace]\n"
    "           run one seed, and print all that happens\n"
    "Every fourth seed is a site.\n";

// From this many seeds on, every listed situation must be reached.
constexpr std::uint64_t enough_for_all_situations = 1000;

struct Request {
  std::uint64_t first = 1;
  std::uint64_t seeds = 1;
  std::uint64_t step = 1;
  std::uint64_t failures = 5;
  std::uint64_t jobs = 1;
  bool trace = false;
};

std::optional<Request> read_request(std::span<char*> arguments) {
  Request request;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view option = arguments[index];
    if (option == "--trace") {
      request.trace = true;
      continue;
    }
    std::uint64_t* number = option == "--seed" || option == "--first" ? &request.first
                            : option == "--seeds"                     ? &request.seeds
                            : option == "--failures"                  ? &request.failures
                            : option == "--step"                      ? &request.step
                            : option == "--jobs"                      ? &request.jobs
                                                                      : nullptr;
    if (number == nullptr || ++index == arguments.size()) return std::nullopt;
    const std::string_view text = arguments[index];
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), *number);
    if (error != std::errc() || end != text.data() + text.size() || *number == 0) return std::nullopt;
  }
  return arguments.empty() ? std::nullopt : std::optional(request);
}

std::string run_seed(std::uint64_t seed, bool trace, Situations& situations, std::optional<Disk>& disk) {
  try {
    if (seed % 4 == 0) return SiteWorld(seed, trace, situations, disk->wipe()).run();
    return World(seed, trace, situations, disk->wipe()).run();
  } catch (const std::exception& error) {
    disk.emplace();  // it may be in the middle of a commit
    return std::string("[exception] ") + error.what();
  }
}

struct Tally {
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> failures = 0;
};

void work(const Request& request, Tally& tally, Situations& situations) {
  std::optional<Disk> disk(std::in_place);
  while (tally.failures < request.failures) {
    const std::uint64_t index = tally.taken++;
    if (index >= request.seeds) return;
    const std::uint64_t seed = request.first + index * request.step;
    const std::string failure = run_seed(seed, request.trace, situations, disk);
    if (failure.empty()) continue;
    ++tally.failures;
    std::printf("seed %s: %s\n", std::to_string(seed).c_str(), failure.c_str());
    std::fflush(stdout);
  }
}

Situations work_together(const Request& request, Tally& tally) {
  const Disk first;  // SQLite must be configured before a second thread uses it
  std::vector<Situations> shares(request.jobs);
  std::vector<std::jthread> threads;
  for (Situations& share : std::span(shares).subspan(1))
    threads.emplace_back(work, std::cref(request), std::ref(tally), std::ref(share));
  work(request, tally, shares.front());
  threads.clear();
  Situations all;
  for (const Situations& share : shares) all.add(share);
  return all;
}

bool report_situations(const Situations& situations) {
  bool all_reached = true;
  for (const auto& [name, count] : situations.counts()) {
    std::printf("%9s  %s\n", count == 0 ? "NEVER" : std::to_string(count).c_str(), std::string(name).c_str());
    all_reached = all_reached && count > 0;
  }
  return all_reached;
}

void report_excuses(const Situations& situations) {
  for (std::size_t index = 0; index < excuse_texts.size(); ++index) {
    const std::uint64_t count = situations.excuses()[index];
    if (count == 0) continue;
    std::printf("%9s  excused: %s\n", std::to_string(count).c_str(),
                std::string(excuse_texts[index]).c_str());
  }
}

}  // namespace

int main(int count, char** arguments) {
  const auto request = read_request(std::span(arguments, count).subspan(1));
  if (!request) {
    std::fputs(usage, stderr);
    return 2;
  }
  std::printf("Running --first %s --seeds %s\n", std::to_string(request->first).c_str(),
              std::to_string(request->seeds).c_str());
  std::fflush(stdout);
  Tally tally;
  const Situations situations = work_together(*request, tally);
  const std::uint64_t done = std::min(tally.taken.load(), request->seeds);
  const std::uint64_t failures = tally.failures;
  const bool thorough =
      done < enough_for_all_situations || request->step > 1 || report_situations(situations);
  report_excuses(situations);
  std::printf("%s of %s seeds failed\n", std::to_string(failures).c_str(), std::to_string(done).c_str());
  if (failures > 0 && !request->trace) std::printf("Replay one with: %s --seed S --trace\n", arguments[0]);
  return failures == 0 && thorough ? EXIT_SUCCESS : EXIT_FAILURE;
}
