// The store on a disk that fills up or fails, and what it writes to one that does not.
#include "proxy/store/disk.hpp"

#include <cerrno>

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sqlite3.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

// Stands between SQLite and the system while it lives.
class WatchedWrites {
 public:
  static inline std::atomic<int> fail_with = 0;
  static inline std::atomic<std::size_t> bytes = 0;
  static inline std::atomic<int> crash_at = 0;  // counts down to the write at which the process dies

  WatchedWrites() {
    for (const char* name : {"pwrite", "pwrite64"}) {
      if (const sqlite3_syscall_ptr call = vfs_->xGetSystemCall(vfs_, name)) {
        real_ = reinterpret_cast<Write>(call);
        vfs_->xSetSystemCall(vfs_, name, reinterpret_cast<sqlite3_syscall_ptr>(&write));
      }
    }
    REQUIRE((real_ != nullptr));
  }
  ~WatchedWrites() {
    fail_with = 0;
    vfs_->xSetSystemCall(vfs_, nullptr, nullptr);
  }

 private:
  using Write = ssize_t (*)(int, const void*, std::size_t, off64_t);
  static ssize_t write(int file, const void* data, std::size_t size, off64_t offset) {
    if (crash_at == 1) ::_exit(real_(file, data, size / 2, offset) < 0 ? 1 : 9);
    if (crash_at > 0) --crash_at;
    if (fail_with != 0) {
      errno = fail_with;
      return -1;
    }
    bytes += size;
    return real_(file, data, size, offset);
  }

  static inline Write real_ = nullptr;
  sqlite3_vfs* vfs_ = sqlite3_vfs_find(nullptr);
};

// Mounts are made in a namespace of this process's own, and go with it. Who may not make one becomes an
// ordinary user in a user namespace, with no power but to mount. Returns 0, or the errno of the failure.
int enter_mount_namespace() noexcept {
  if (::unshare(CLONE_NEWNS) != 0) {
    const auto user = ::geteuid();
    const auto group = ::getegid();
    const auto tell = [](const char* path, const char* format, unsigned id) {
      const int file = ::open(path, O_WRONLY | O_CLOEXEC);
      return file >= 0 && ::dprintf(file, format, id) > 0 && ::close(file) == 0;
    };
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, 2> powers{{{1U << CAP_SYS_ADMIN, 1U << CAP_SYS_ADMIN}}};
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || !tell("/proc/self/setgroups", "deny", 0) ||
        !tell("/proc/self/uid_map", "1000 %u 1", user) || !tell("/proc/self/gid_map", "1000 %u 1", group) ||
        ::syscall(SYS_capset, &header, powers.data()) != 0) {
      return errno;
    }
  }
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 ? 0 : errno;
}

// Before main, since a process that has threads cannot enter a user namespace.
const int namespace_failure = enter_mount_namespace();

struct SmallDisk : Scratch {
  explicit SmallDisk(const char* options) {
    REQUIRE_MESSAGE(namespace_failure == 0, "a small file system needs root, or user namespaces");
    REQUIRE(::mount("tmpfs", path.c_str(), "tmpfs", 0, options) == 0);
  }
  ~SmallDisk() { ::umount2(path.c_str(), MNT_DETACH); }

  // Someone else takes every block that is free.
  void crowd() { write_file(path + "/other-" + std::to_string(others++), std::string(9U << 20U, 'x')); }
  void clear() {
    while (others > 0) std::filesystem::remove(path + "/other-" + std::to_string(--others));
  }

  int others = 0;
};

TEST_CASE("starting, reading and stopping write nothing") {
  const Scratch scratch;
  Driver(scratch.path).commit(version_1_contents());
  const WatchedWrites watch;
  WatchedWrites::bytes = 0;
  CHECK(Driver(scratch.path).commit({.queries = {{.key = {7}}}}).answers.at(0).messages.size() == 1);
  CHECK(WatchedWrites::bytes == 0);
}

TEST_CASE("commits are synced, and write little") {
  const Scratch scratch;
  const WatchedWrites watch;
  Database database(scratch.database());
  CHECK(database.connection().integer("PRAGMA synchronous") == 2);
  Sequence sequence = 0;
  for (int commit = 0; commit < 10; ++commit) {
    WatchedWrites::bytes = 0;
    Batch batch = writing();
    while (batch.messages.size() < 1000) {
      ++sequence;
      batch.messages.push_back(message(sequence % 100, sequence, {.due = at(std::int64_t(sequence))}, 120));
    }
    database.apply(batch);
    database.connection().checkpoint(Connection::Log::keep_blocks);
    CHECK(WatchedWrites::bytes / 1000 < 1500);
  }

  database.apply(filling(++sequence, 1, 1'000'000));
  database.connection().checkpoint(Connection::Log::keep_blocks);
  WatchedWrites::bytes = 0;
  database.apply(writing({.progress = {{{1, Direction::to_device, sequence}, {Stage::sent, 60000, at(9)}}}}));
  CHECK(WatchedWrites::bytes.load() < 30'000);
}

TEST_CASE("a batch is tried until the disk takes it, and reading goes on meanwhile") {
  for (const auto& [number, words] : {std::pair{ENOSPC, "disk is full"},
                                      {EDQUOT, "Disk quota exceeded"},
                                      {EIO, "Input/output error"},
                                      {EROFS, "Read-only file system"}}) {
    const Scratch scratch;
    const WatchedWrites watch;
    Driver driver(scratch.path);
    driver.commit(filling(1, 10, 100));
    WatchedWrites::fail_with = number;
    driver.submit(filling(11, 10, 100));
    driver.wait_until([&] { return driver.condition.full(); });
    CAPTURE(driver.condition.cause);
    CHECK(driver.condition.cause.ends_with(words));
    CHECK(driver.condition.disk == core::DiskState::stuck);
    CHECK(driver.messages().size() == 10);
    CHECK(!driver.outcome);

    WatchedWrites::fail_with = 0;
    driver.wait_until([&] { return driver.outcome && !driver.condition.full(); });
    CHECK(driver.messages().size() == 20);

    WatchedWrites::fail_with = number;
    driver.submit(filling(21, 1, 1));  // and the destructor does not wait for it
  }
}

TEST_CASE("delivering the queue that filled a disk makes room, again and again") {
  for (const char* size : {"size=1m", "size=2m", "size=8m"}) {
    for (const std::size_t payload : {300, 20'000}) {
      CAPTURE(size);
      CAPTURE(payload);
      const SmallDisk small(size);
      Disk disk({small.path});
      const std::size_t step = 20'000 / payload;
      Sequence next = 1;
      for (int round = 0; round < 2; ++round) {
        Sequence first = next;
        for (; !disk.condition().full(); next += step) REQUIRE(disk.try_apply(filling(next, step, payload)));
        CHECK((next - first) * payload > std::filesystem::space(small.path).capacity / 4);
        CHECK(disk.database().all_messages().size() == next - first);
        const Sequence three_quarters = next - (next - first) / 4;
        for (; first < next; first += step) {
          Batch batch = erasing(first, step);
          batch.drops.resize(step, {.device = "device", .topic = "site/1/gate/cmd", .detail = awkward});
          REQUIRE(disk.try_apply(batch));
          if (first > three_quarters) REQUIRE(!disk.condition().full());
        }
      }
    }
  }
}

TEST_CASE("when someone else keeps filling the disk, a queue can still be delivered") {
  SmallDisk small("size=4m");
  std::optional<Driver> driver(small.path);
  driver->commit(filling(1, 300, 200));
  SUBCASE("while running") {
    small.crowd();
  }
  SUBCASE("before a start") {
    driver.reset();
    small.crowd();
    driver.emplace(small.path);
    driver->wait_until([&] { return driver->condition.full(); });
  }
  driver->commit(filling(301, 100, 2000));  // it was on its way already
  CHECK(driver->condition.full());
  for (Sequence sequence = 1; sequence <= 300; ++sequence) {
    if (sequence % 20 == 0) small.crowd();
    Batch batch = erasing(sequence, 1);
    batch.progress = {{{1, Direction::to_device, sequence + 1}, {Stage::sent, 1, at(9)}}};
    batch.drops = {{}};
    driver->commit(batch);
  }
  CHECK(driver->condition.full());
  CHECK(driver->messages().size() == 100);

  small.clear();
  driver->wait_until([&] { return !driver->condition.full(); });
  CHECK(std::filesystem::file_size(small.path + "/freshgate.reserve") == 1U << 20U);
}

TEST_CASE("one batch can erase a whole disk's worth of messages") {
  SmallDisk small("size=2m");
  Disk disk({small.path});
  Sequence next = 1;
  for (; !disk.condition().full(); next += 10) REQUIRE(disk.try_apply(filling(next, 10, 1000)));
  small.crowd();
  Batch batch = erasing(1, next - 2);
  batch.drops = {{}};
  batch.queries = {{.key = {1}}};
  const std::optional<BatchResult> outcome = disk.try_apply(batch);
  REQUIRE(outcome);
  CHECK(outcome->answers.at(0).messages.at(0).key.sequence == next - 1);
  CHECK(disk.database().all_drops().size() == 1);
  CHECK(!disk.condition().full());
}

TEST_CASE("erasures that were only noted before a crash are carried out at the start") {
  const Scratch scratch;
  Driver(scratch.path).commit(filling(1, 30, 10));
  Database(scratch.database()).commit_noting_erasures(erasing(1, 29));
  SUBCASE("of a sound file") {}
  SUBCASE("of a damaged one") {
    write_file(scratch.path + "/freshgate.damaged", "");
  }
  Driver driver(scratch.path);
  CHECK(driver.store.take_snapshot().flows.at(0).usage.messages == 1);
  CHECK(driver.messages().size() == 1);
}

TEST_CASE("free pages in the file count as room") {
  SmallDisk small("size=8m");
  Disk disk({small.path});
  Sequence next = 1;
  for (; !disk.condition().full(); next += 10) REQUIRE(disk.try_apply(filling(next, 10, 5000)));
  small.crowd();
  REQUIRE(disk.try_apply(filling(next, 100, 5000)));
  for (Sequence first = 1; first < next / 2; first += 10) REQUIRE(disk.try_apply(erasing(first, 10)));
  CHECK(!disk.condition().full());
  CHECK(std::filesystem::file_size(small.path + "/freshgate.reserve") == 2U << 20U);
}

TEST_CASE("a first start on a full disk works, and stores once there is room") {
  SmallDisk small("size=2m");
  SUBCASE("with no file") {}
  SUBCASE("with a damaged one") {
    write_file(small.database(), std::string(5000, 'x'));
  }
  small.crowd();
  {
    Driver driver(small.path);
    driver.wait_until([&] { return driver.condition.full(); });
    CHECK(driver.commit({.queries = {{}}}).answers.size() == 1);
    driver.submit(filling(1, 5, 100));
    CHECK(driver.messages().empty());
    small.clear();
    driver.wait_until([&] { return driver.outcome && !driver.condition.full(); });
  }
  CHECK(Driver(small.path).messages().size() == 5);
}

TEST_CASE("a crash at any write of a migration leaves everything for the next start") {
  int crashes = 0;
  for (bool finished = false; !finished; ++crashes) {
    const Scratch scratch;
    write_version_1(scratch);
    const pid_t child = ::fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      const WatchedWrites watch;
      WatchedWrites::crash_at = crashes + 1;
      {
        const Disk opened_and_closed{{scratch.path}};
      }
      ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    finished = status == 0;
    REQUIRE((finished || WEXITSTATUS(status) == 9));
    Disk disk({scratch.path});
    CHECK(!disk.set_aside());
    check_holds_version_1_contents(disk.database());
  }
  CHECK(crashes > 20);
}

TEST_CASE("a migration on a full disk has the reserve, and without one changes nothing") {
  SmallDisk small("size=2m");
  write_version_1(small);
  SUBCASE("with the reserve") {
    Reserve(small.path).refill();
    small.crowd();
  }
  SUBCASE("without") {
    small.crowd();
    CHECK_THROWS_WITH_AS(Disk{{small.path}}, doctest::Contains("disk is full"), Error);
    small.clear();
  }
  Disk disk({small.path});
  CHECK(!disk.set_aside());
  check_holds_version_1_contents(disk.database());
}

TEST_CASE("a read-only file system is refused at the start") {
  const SmallDisk small("size=1m");
  REQUIRE(::mount(nullptr, small.path.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr) == 0);
  const std::string sentence = "cannot write to the state folder " + small.path + ": Read-only file system";
  CHECK_THROWS_WITH_AS(Driver{small.path}, sentence.c_str(), Error);
}

}  // namespace
}  // namespace freshgate::store::test
