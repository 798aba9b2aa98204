// Cuts and changed bytes, one after another: each is harmless or reported, and never taken for something
// else.
#include "proxy/store/disk.hpp"
#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

const std::string database_name = "freshgate.db";
const std::string log_name = "freshgate.db-wal";
constexpr std::size_t page_bytes = 4096;
constexpr std::size_t stored_messages = 30;

using Files = std::map<std::string, std::string>;

struct Start {
  std::optional<SetAside> report;
  std::size_t messages = 0;
};

// Ten messages in the database, and twenty in two further commits.
struct UsedFolder {
  UsedFolder() {
    const Scratch scratch;
    Disk({scratch.path}).try_apply(filling(1, 10, 500));
    {
      Disk disk({scratch.path});
      disk.try_apply(filling(11, 10, 500));
      disk.try_apply(filling(21, 10, 500));
      killed = scratch.contents();
    }
    stopped = scratch.contents();
    killed["freshgate.reserve"] = stopped["freshgate.reserve"] = "";
  }

  // Throws if it does not start. What it reports, it reports once, and the damaged files are kept as they
  // were.
  static Start start(const Files& files) {
    const Scratch scratch("/dev/shm");  // hundreds of starts, each with its syncs
    for (const auto& [name, bytes] : files) write_file(scratch.path + "/" + name, bytes);
    Start result;
    {
      Disk disk({scratch.path});
      REQUIRE_MESSAGE(!disk.condition().full(), disk.condition().cause);
      result = {disk.set_aside(), disk.database().all_messages().size()};
      REQUIRE(disk.try_apply(filling(100, 1, 10'000)));
    }
    if (!result.report) {
      CHECK(result.messages == stored_messages);
      return result;
    }
    CHECK(result.report->messages_salvaged == result.messages);
    const std::size_t lost = stored_messages - result.messages;
    CHECK(result.report->messages_lost.value_or(lost) == lost);
    if (files.contains(database_name)) CHECK((read_file(result.report->path) == files.at(database_name)));
    if (files.contains(log_name)) CHECK((read_file(log_of(result.report->path)) == files.at(log_name)));
    CHECK(!Disk({scratch.path}).set_aside());
    return result;
  }

  static std::string cause(const Files& files) {
    return start(files).report.value_or(SetAside{.cause = "none"}).cause;
  }

  static Files cut(Files files, const std::string& name, std::size_t size) {
    files.at(name).resize(size);
    return files;
  }

  static Files changed(Files files, const std::string& name, std::size_t at, char bits) {
    char& byte = files.at(name).at(at);
    byte = static_cast<char>(byte ^ bits);
    return files;
  }

  Files stopped;
  Files killed;
};

TEST_CASE_FIXTURE(UsedFolder, "a database that is gone from a used folder is reported") {
  SUBCASE("with the count of commits") {}
  SUBCASE("as version 1 left the folder") {
    stopped.erase("freshgate.commits");
  }
  CHECK(cause(cut(stopped, database_name, 0)) ==
        "it is cut short: it has 0 bytes, although this folder has been used");
  stopped.erase(database_name);
  CHECK(start(stopped).report.value().sentence() ==
        "the database is lost (it is missing, although this folder has been used), with all that it held; a "
        "new one has been begun");
  killed.erase(database_name);
  CHECK(cause(killed) == "it is missing, but its log is not");
}

TEST_CASE_FIXTURE(UsedFolder, "a database that is cut anywhere is called cut short") {
  std::vector<std::size_t> sizes{1, 15, 16, 50, 72, 99, 100, 511, 512, page_bytes - 1, page_bytes};
  const std::size_t whole = stopped.at(database_name).size();
  for (std::size_t size = 2 * page_bytes; size < whole; size += 3 * page_bytes + 700) sizes.push_back(size);
  sizes.insert(sizes.end(), {whole - page_bytes, whole - 1});
  for (const std::size_t size : sizes) {
    CAPTURE(size);
    const std::string named = cause(cut(stopped, database_name, size));
    CHECK_MESSAGE(named.starts_with("it is cut short: it has " + std::to_string(size) + " bytes"), named);
    if (size < killed.at(database_name).size()) start(cut(killed, database_name, size));
  }
}

TEST_CASE_FIXTURE(UsedFolder, "no changed byte of the header loses a message, or passes for a full disk") {
  for (std::size_t at = 0; at < 100; ++at) {
    CAPTURE(at);
    const Files files = changed(stopped, database_name, at, at % 2 == 0 ? '\x04' : '\x41');
    if (at >= 60 && at < 64) {
      CHECK_THROWS_WITH_AS(start(files), doctest::Contains("or that number is damaged"), Error);
    } else {
      CHECK(start(files).messages == stored_messages);
    }
  }
  CHECK(cause(changed(stopped, database_name, 18, 1)) == "the write version in its header is wrong");
  CHECK(cause(changed(killed, database_name, 18, 1)) == "the write version in its header is wrong");
  CHECK(cause(changed(stopped, database_name, 70, 1)) == "the application id in its header is wrong");
  CHECK(cause(changed(stopped, database_name, 63, 2)) == "the schema version in its header is wrong");
  CHECK(start(changed(stopped, database_name, 63, 3)).messages == stored_messages);
}

TEST_CASE_FIXTURE(UsedFolder, "a page that has lost count of its rows is noticed at the start") {
  for (std::size_t at = 2 * page_bytes; at < stopped.at(database_name).size(); at += page_bytes) {
    CAPTURE(at);
    constexpr std::size_t row_count_at = 4;
    CHECK(start(changed(stopped, database_name, at + row_count_at, 1)).report);
  }
}

TEST_CASE_FIXTURE(UsedFolder, "commits that are lost with the log are reported") {
  const std::size_t whole = killed.at(log_name).size();
  for (std::size_t at = 0; at < whole; at += at < 64 ? 9 : 2 * page_bytes + 1000) {
    CAPTURE(at);
    start(cut(killed, log_name, at));
    start(changed(killed, log_name, at, 1));
  }
  CHECK(
      cause(changed(killed, log_name, 100, 1)).starts_with("its last 2 commits are missing: its log is cut"));
  killed.erase(log_name);
  CHECK(cause(killed).starts_with("its last 2 commits are missing: its log was removed"));
  CHECK(start(killed).messages == 10);
}

TEST_CASE_FIXTURE(UsedFolder, "a count of commits that is damaged or missing raises no alarm") {
  CHECK(cause(changed(stopped, "freshgate.commits", 1, 1)) == "none");
  CHECK(cause(cut(stopped, "freshgate.commits", 0)) == "none");
}

TEST_CASE("a changed bit in how far a message has come is damage") {
  for (int bit = 0; bit < 24; ++bit) {
    Database database;
    database.apply(filling(1, 1, 1));
    database.connection().run("UPDATE messages SET progress = progress + ?", 1 << bit);
    CHECK_THROWS_AS(database.all_messages(), Error);
  }
}

TEST_CASE("a damaged file of version 1 is salvaged") {
  const Scratch scratch;
  write_version_1(scratch);
  write_file(scratch.database(), read_file(scratch.database()).replace(0, 6, "broken"));
  Disk disk({scratch.path});
  REQUIRE(disk.set_aside());
  check_holds_version_1_contents(disk.database());
}

TEST_CASE("the next start knows whether the last process could write") {
  const Scratch scratch;
  Witness witness(scratch.path);
  CHECK(witness.may_be_stuck());  // nothing says otherwise
  witness.count_one();
  CHECK_FALSE(Witness(scratch.path).may_be_stuck());
  witness.note_stuck();
  CHECK(Witness(scratch.path).may_be_stuck());
  CHECK(Witness(scratch.path).commits() == 1);
  witness.count_one();
  CHECK(Witness(scratch.path).may_be_stuck());  // what was granted meanwhile is in the next commit
  witness.count_one();
  CHECK_FALSE(Witness(scratch.path).may_be_stuck());
}

}  // namespace
}  // namespace freshgate::store::test
