// The store on real files: starting, refusing to start, crashes and damage.
#include <algorithm>
#include <csignal>
#include <future>
#include <mutex>
#include <utility>

#include <sys/wait.h>
#include <unistd.h>

#include "proxy/store/sqlite.hpp"
#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

namespace fs = std::filesystem;

std::string refusal(const std::string& folder) {
  try {
    const Driver driver(folder);
    return "it started";
  } catch (const Error& error) {
    return error.what();
  }
}

// As after a crash, the log is left as it is.
void run_sql(const Scratch& scratch, const std::string& sql) {
  Connection(Connection::Mode::write, scratch.database()).script(sql);
}

TEST_CASE("a new folder and its files are private, and what is committed is there after a restart") {
  const Scratch scratch;
  const std::string folder = scratch.path + "/a/b/";
  {
    Driver driver(folder);
    CHECK(!driver.store.set_aside());
    CHECK((driver.commit(version_1_contents()).next_due == at(800)));
    CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
    for (const auto& entry : fs::directory_iterator(folder)) {
      CHECK(entry.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    }
    CHECK(driver.store.size_on_disk() ==
          fs::file_size(folder + "freshgate.db") + fs::file_size(folder + "freshgate.db-wal"));
    driver.submit(filling(100, 1, 1));  // the destructor finishes it
  }
  CHECK(!fs::exists(folder + "freshgate.db-wal"));
  Driver driver(folder);
  CHECK((driver.store.take_snapshot().state_values == version_1_contents().state_values));
  CHECK(driver.messages().size() == 3);
}

TEST_CASE("a folder that cannot be used is refused by name") {
  const Scratch scratch;
  write_file(scratch.path + "/file", "");
  CHECK(refusal(scratch.path + "/file") ==
        "cannot write to the state folder " + scratch.path + "/file: Not a directory");
  CHECK(refusal(scratch.path + "/file/x") ==
        "cannot create the state folder " + scratch.path + "/file/x: Not a directory");
  {
    const Driver first(scratch.path);
    CHECK(refusal(scratch.path) ==
          "the state folder " + scratch.path + " is in use by another freshgate process");
  }
  fs::permissions(scratch.path, fs::perms(0555));
  const bool root = ::geteuid() == 0;  // whom no mode would stop
  if (root) REQUIRE(::seteuid(65534) == 0);
  const std::string sentence = refusal(scratch.path);
  if (root) REQUIRE(::seteuid(0) == 0);
  fs::permissions(scratch.path, fs::perms::owner_all);
  CHECK(sentence == "cannot write to the state folder " + scratch.path + ": Permission denied");
}

TEST_CASE("a newer or foreign database is refused, and no file changes") {
  const Scratch scratch;
  std::string expected = "a newer freshgate wrote it (schema version 99";
  SUBCASE("newer") {
    Driver(scratch.path).commit(version_1_contents());
    run_sql(scratch, "PRAGMA user_version = 99");
    SUBCASE("only in the log") {}
    SUBCASE("marked as damaged") {
      write_file(scratch.path + "/freshgate.damaged", "");
    }
    SUBCASE("closed cleanly") {
      run_sql(scratch, "PRAGMA wal_checkpoint");
      fs::remove(scratch.database() + "-wal");
    }
  }
  SUBCASE("foreign") {
    write_file(scratch.database(), "");
    SUBCASE("with a log") {
      run_sql(scratch, "PRAGMA journal_mode = WAL; CREATE TABLE recipes (name)");
    }
    SUBCASE("with a version like ours") {
      run_sql(scratch, "CREATE TABLE t (x); PRAGMA user_version = 1");
    }
    expected = "another program's SQLite database";
  }
  const auto before = scratch.contents();
  const std::string sentence = refusal(scratch.path);
  CAPTURE(sentence);
  CHECK(sentence.starts_with("cannot use " + scratch.database()));
  CHECK(sentence.find(expected) != std::string::npos);
  CHECK((scratch.contents() == before));
}

TEST_CASE("a killed process loses no completed batch, leaves none in part, and frees the folder") {
  const Scratch scratch;
  std::size_t stored = 0;
  for (int round = 0; round < 5; ++round) {
    std::array<int, 2> pipe{};
    REQUIRE(::pipe(pipe.data()) == 0);
    const pid_t child = ::fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      try {
        Driver driver(scratch.path);
        for (Sequence next = stored + 1; ::write(pipe[1], "x", 1) == 1; next += 50) {
          driver.commit(filling(next, 50, 2000));
        }
      } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
      }
      ::_exit(1);
    }
    ::close(pipe[1]);
    const std::size_t completed = 1 + round * 4;
    char byte = 0;
    for (std::size_t i = 0; i <= completed; ++i) CHECK(::read(pipe[0], &byte, 1) == 1);
    std::this_thread::sleep_for(round * 700us);
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    ::close(pipe[0]);

    Driver driver(scratch.path);
    CHECK(!driver.store.set_aside());
    const std::size_t before = std::exchange(stored, driver.messages().size());
    CHECK(stored >= before + completed * 50);
    CHECK(stored % 50 == 0);
    CHECK(driver.store.take_snapshot().flows.at(0).usage.messages == stored);
  }
}

TEST_CASE("the store has let go of a batch's payloads by the time it tells of the commit") {
  const Scratch scratch;
  Batch batch = filling(1, 1, core::Payload::large);
  const std::weak_ptr payload = batch.messages.at(0).payload.shared();
  REQUIRE(!payload.expired());
  std::promise<bool> gone;
  std::once_flag first;
  // The store's thread stands still while it wakes the loop.
  Store store({scratch.path}, [&] { std::call_once(first, [&] { gone.set_value(payload.expired()); }); });
  store.submit(std::move(batch));
  CHECK(gone.get_future().get());
  CHECK(store.collect().outcome.has_value());
}

TEST_CASE("read jobs are bounded, and one that throws harms nothing") {
  const Scratch scratch;
  Driver driver(scratch.path);
  std::size_t failures = 0;
  const ReadJob job{[](Database&) { throw std::runtime_error("no"); },
                    [&](const std::optional<std::string>& failure) { failures += failure == "no" ? 1 : 0; }};
  for (std::size_t i = 0; i < Store::max_read_jobs; ++i) CHECK(driver.store.read(job));
  CHECK(!driver.store.read(job));
  driver.wait_until([&] { return failures == Store::max_read_jobs; });
  driver.commit(filling(1, 2, 1));
  CHECK(driver.messages().size() == 2);
}

TEST_CASE("a file that is damaged at the start is set aside with its log, and none is overwritten") {
  const Scratch scratch;
  for (int number = 1; number <= 5; ++number) {
    Driver(scratch.path).commit(version_1_contents());
    run_sql(scratch, number == 4   ? "DROP TABLE exchanges"
                     : number == 5 ? "UPDATE exchanges SET fingerprint = fingerprint + 1"
                                   : "UPDATE drop_totals SET others = others + 1");
    if (number == 1) write_file(scratch.database(), std::string(5000, 'x'));
    if (number == 2) write_file(scratch.database(), "");
    if (number == 3) run_sql(scratch, "UPDATE meta SET record = 'garbage'");
    const auto before = scratch.contents();

    CAPTURE(number);
    Driver driver(scratch.path);
    const std::string aside = scratch.database() + ".damaged-" + std::to_string(number);
    REQUIRE(driver.store.set_aside());
    CHECK(driver.store.set_aside()->path == aside);
    CHECK((read_file(aside) == before.at("freshgate.db")));
    CHECK((read_file(aside + "-wal") == before.at("freshgate.db-wal")));
    // Without the clock, or the exchanges, no message is safe to send.
    CHECK(driver.store.take_snapshot().sessions.empty());
    CHECK(driver.messages().empty());
  }
  CHECK(!Driver(scratch.path).store.set_aside());
}

TEST_CASE("damage that is found later is fatal, and the next start salvages the rest") {
  const Scratch scratch;
  Batch stock = filling(1, 2000, 100);
  const std::size_t too_much = stock.messages.size() * 4500;
  stock.messages.back().payload = std::string(too_much, 'p');  // or the start would read the whole file
  stock.drops = {{.device = "d"}};
  stock.state_values = {{"main", "config", "on"}};
  stock.messages[1000].payload = "needle" + stock.messages[1000].payload.bytes().substr(6);
  Driver(scratch.path).commit(stock);
  std::string bytes = read_file(scratch.database());
  const std::size_t needle = bytes.find("needle");
  std::size_t most_lost = 1;
  bool by_read_job = false;
  SUBCASE("a bit of a payload, met by a batch") {
    bytes.at(needle) ^= 1;
  }
  SUBCASE("a whole page, met by a read job") {
    bytes.replace(needle / 4096 * 4096, 4096, 4096, '\xEE');
    most_lost = 40;
    by_read_job = true;
  }
  write_file(scratch.database(), bytes);
  {
    Driver driver(scratch.path);
    CHECK(!driver.store.set_aside());
    if (!by_read_job) {
      driver.submit({.queries = {{.key = {1}, .max_messages = 5000, .max_bytes = ~0ULL}}});
    } else {
      CHECK(driver.store.read({[](Database& database) { database.all_messages(); }}));
    }
    driver.wait_until([&] { return driver.fatal.has_value(); });
    CHECK(driver.fatal->find("the next start will set it aside") != std::string::npos);
    CHECK(!driver.outcome);
  }
  Driver driver(scratch.path);
  REQUIRE(driver.store.set_aside());
  const SetAside& report = *driver.store.set_aside();
  CHECK((read_file(report.path) == bytes));
  const std::vector<Message> left = driver.messages();
  CHECK(left.size() < 2000);
  CHECK(left.size() >= 2000 - most_lost);
  CHECK(report.messages_salvaged == left.size());
  CHECK(report.sentence().ends_with("lost " + std::to_string(2000 - left.size()) + " messages"));
  CHECK(std::ranges::all_of(left,
                            [&](const Message& m) { return same(m, stock.messages[m.key.sequence - 1]); }));
  const Snapshot snapshot = driver.store.take_snapshot();
  CHECK((snapshot.sessions == stock.sessions));
  CHECK((snapshot.state_values == stock.state_values));
  CHECK(snapshot.flows.at(0).usage.messages == left.size());
}

TEST_CASE("a file that lost its end is set aside, and its beginning salvaged") {
  const Scratch scratch;
  Driver(scratch.path).commit(filling(1, 300, 500));
  fs::resize_file(scratch.database(), fs::file_size(scratch.database()) / 2);
  const Driver driver(scratch.path);
  REQUIRE(driver.store.set_aside());
  CHECK(driver.store.set_aside()->messages_salvaged > 50);
  CHECK(driver.store.set_aside()->messages_lost == 300 - driver.store.set_aside()->messages_salvaged);
}

TEST_CASE("setting aside is finished after a crash in the middle of it") {
  const Scratch scratch;
  Driver(scratch.path).commit(filling(1, 1, 1));
  Database(scratch.database()).apply(filling(2, 1, 1));
  write_file(scratch.path + "/freshgate.damaged", "");
  const std::string aside = scratch.database() + ".damaged-1";
  fs::rename(scratch.database() + "-wal", aside + "-wal");
  write_file(aside + ".salvaging", "");
  SUBCASE("before the database was renamed") {}
  SUBCASE("while salvaging") {
    fs::rename(scratch.database(), aside);
    Database(scratch.database()).apply(filling(1, 1, 1));
  }
  SUBCASE("before salvaging") {
    fs::rename(scratch.database(), aside);
  }
  Driver driver(scratch.path);
  REQUIRE(driver.store.set_aside());
  CHECK(driver.store.set_aside()->path == aside);
  CHECK(driver.messages().size() == 2);
  CHECK(!fs::exists(aside + ".salvaging"));
}

TEST_CASE("the file shrinks after a large queue has drained") {
  const Scratch scratch;
  Driver driver(scratch.path);
  driver.commit(filling(1, 200, 60'000));
  CHECK(fs::file_size(scratch.database()) > 12'000'000);
  driver.commit(erasing(1, 198));
  driver.wait_until([&] { return fs::file_size(scratch.database()) < 250'000; });
  CHECK(driver.messages().size() == 2);
}

}  // namespace
}  // namespace freshgate::store::test
