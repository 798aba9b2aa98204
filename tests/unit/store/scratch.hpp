// A temporary folder, and a Store driven as the loop would drive it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <thread>

#include <doctest/doctest.h>

#include "proxy/store/sqlite.hpp"
#include "proxy/store/store.hpp"
#include "tests/unit/store/samples.hpp"

namespace freshgate::store::test {

inline std::string read_file(const std::string& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::FILE* file = std::fopen(path.c_str(), "rb");
  REQUIRE(file != nullptr);
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
  std::fclose(file);
  return bytes;
}

// As much as fits.
inline void write_file(const std::string& path, const std::string& bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  REQUIRE(file != nullptr);
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fclose(file);
}

struct Scratch {
  explicit Scratch(const std::filesystem::path& parent = std::filesystem::temp_directory_path())
      : path(parent / "freshgate store?%#-XXXXXX") {
    REQUIRE(::mkdtemp(path.data()) != nullptr);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string database() const { return path + "/freshgate.db"; }
  std::map<std::string, std::string> contents() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      files[entry.path().filename()] = read_file(entry.path());
    }
    return files;
  }

  std::string path;
};

inline void check_holds_version_1_contents(Database& database) {
  const Batch expected = version_1_contents();
  const Snapshot snapshot = database.load();
  CHECK((snapshot.meta == expected.meta));
  CHECK((snapshot.sessions == expected.sessions));
  CHECK((snapshot.state_values == expected.state_values));
  CHECK((database.all_drops() == expected.drops));
  CHECK(std::ranges::equal(database.all_messages(), expected.messages, same));
  CHECK((snapshot.next_due == at(800)));
  REQUIRE(snapshot.flows.size() == 2);
  CHECK(snapshot.flows[1].direction == Direction::from_device);
  CHECK(snapshot.flows[1].usage.bytes == expected.messages[1].size());
  REQUIRE(snapshot.exchanges.size() == 1);
  const Exchange& exchange = snapshot.exchanges[0];
  CHECK((std::tie(exchange.session, exchange.direction, exchange.packet_id, exchange.fingerprint) ==
         std::tuple(7U, Direction::from_device, 40000, ~0ULL)));
  CHECK(std::ranges::equal(snapshot.ids, expected.ids, [](const SeenId& a, const SeenId& b) {
    return a.session == b.session && a.fingerprint == b.fingerprint && a.until == b.until;
  }));
}

// As the release left it when it was stopped.
inline void write_version_1(const Scratch& scratch) {
  write_file(scratch.database(), "");
  Connection connection(Connection::Mode::write, scratch.database());
  connection.script("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
  connection.script(read_file(FRESHGATE_SOURCE_DIR "/tests/unit/store/version_1.sql"));
  connection.set_checkpoint_on_close(true);
}

struct Driver {
  explicit Driver(const std::string& folder) : store({folder}, [this] { woken = true; }) {}

  // Collects only when woken, so a missing wake fails the test.
  void wait_until(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!done()) {
      if (std::chrono::steady_clock::now() > deadline)
        throw std::runtime_error("timed out; " + condition.cause);
      if (!woken.exchange(false)) {
        std::this_thread::sleep_for(200us);
        continue;
      }
      Events events = store.collect();
      if (events.condition) condition = *events.condition;
      if (events.outcome) outcome = std::move(events.outcome);
      if (events.fatal) fatal = events.fatal;
    }
  }

  void submit(Batch batch) {
    outcome.reset();
    store.submit(std::move(batch));
  }

  BatchResult commit(Batch batch) {
    submit(std::move(batch));
    wait_until([&] { return outcome || fatal; });
    if (fatal) throw std::runtime_error(*fatal);
    return *outcome;
  }

  std::vector<Message> messages() {
    std::vector<Message> all;
    bool done = false;
    REQUIRE(store.read({[&](Database& database) { all = database.all_messages(); },
                        [&](const std::optional<std::string>& failure) {
                          CHECK(!failure);
                          done = true;
                        }}));
    wait_until([&] { return done; });
    return all;
  }

  std::atomic<bool> woken = false;
  Condition condition;
  std::optional<BatchResult> outcome;
  std::optional<std::string> fatal;
  Store store;
};

}  // namespace freshgate::store::test
