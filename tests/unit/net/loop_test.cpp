// The loop and what runs on it: timers, signals, wakers, workers and clocks.
#include <algorithm>
#include <csignal>
#include <semaphore>
#include <stdexcept>
#include <thread>

#include <sys/resource.h>

#include "proxy/net/events.hpp"
#include "proxy/net/worker.hpp"
#include "tests/unit/net/harness.hpp"

namespace freshgate::net::test {

TEST_CASE("timers fire in order of their last deadline, never early, and not once stopped") {
  Loop loop;
  std::list<Timer> timers;
  std::vector<Millis> fired;
  Timer start(loop, [&] {
    for (int index = 0; index < 300; ++index) {
      const Millis deadline = loop.now() + Millis(index * 37 % 41);
      Timer& timer = timers.emplace_back(loop, [&, deadline] {
        CHECK(boot_now() >= deadline);
        fired.push_back(deadline);
      });
      timer.start(Millis(index * 11 % 53));
      timer.start_at(deadline);
    }
    int index = 0;
    for (Timer& timer : timers) {
      if (index++ % 3 == 0) timer.stop();
    }
  });
  start.start(0ms);
  run_until(loop, [&] { return !start.active() && std::ranges::none_of(timers, &Timer::active); });
  CHECK(fired.size() == 200);
  CHECK(std::ranges::is_sorted(fired));
}

TEST_CASE("start_no_later_than only moves a timer earlier, and an endless delay does not overflow") {
  Loop loop;
  Timer timer(loop, [] { FAIL("fired"); });
  timer.start(Millis::max());
  run_for(loop, 2ms);
  CHECK(timer.active());
  const Millis soon = loop.now() + 1h;
  timer.start_no_later_than(soon);
  timer.start_no_later_than(soon + 1ms);
  CHECK(timer.deadline() == soon);
}

TEST_CASE("a timer that is always overdue starves nothing, and may destroy itself") {
  Loop loop;
  std::unique_ptr<Timer> greedy;
  bool other_fired = false;
  greedy = std::make_unique<Timer>(loop, [&] { other_fired ? greedy.reset() : greedy->start_at(0ms); });
  Timer other(loop, [&] { other_fired = true; });
  greedy->start(0ms);
  other.start(5ms);
  run_until(loop, [&] { return greedy == nullptr; });
}

TEST_CASE("a turn runs timers, the first hook, the flush, the second hook and then deferred deletes") {
  Loop loop;
  Server server(loop);
  RawSocket client;
  client.connect(server.listener->port());
  run_until(loop, [&] { return !server.peers.empty(); });
  Stream& stream = *server.peers.front().stream;

  std::string order;
  Timer timer(loop, [&] {
    loop.defer_delete(std::make_unique<std::shared_ptr<void>>(nullptr, [&](void*) { order += " deleted"; }));
    order += "timer";
    loop.stop();
  });
  loop.before_flush([&] {
    stream.write("ab");
    order += " before:" + std::to_string(stream.pending());
  });
  loop.after_flush([&] { order += " after:" + std::to_string(stream.pending()); });
  timer.start(0ms);
  loop.run();
  CHECK(order == "timer before:2 after:0 deleted");
}

TEST_CASE("a loop with open, paused and blocked streams sleeps") {
  Loop loop;
  Server server(loop);
  RawSocket deaf;
  RawSocket gone;
  deaf.connect(server.listener->port());
  gone.connect(server.listener->port());
  run_until(loop, [&] { return server.peers.size() == 2; });
  server.peers.front().stream->write(pattern(2'000'000));
  server.peers.back().stream->pause();
  gone.send("unread");
  gone.close();
  run_for(loop, 50ms);
  int turns = 0;
  loop.after_flush([&] { ++turns; });
  run_for(loop, 200ms);
  CHECK(turns < 30);
}

TEST_CASE("an exception from a callback comes out of run") {
  Loop loop;
  Timer timer(loop, [] { throw std::runtime_error("broken"); });
  timer.start(0ms);
  CHECK_THROWS_WITH(loop.run(), "broken");
}

TEST_CASE("signals and other threads wake the loop") {
  Loop loop;
  bool signalled = false;
  bool woken = false;
  const Signal signal(loop, SIGUSR1, [&] { signalled = true; });
  Waker waker(loop, [&] { woken = true; });
  std::thread([&] { waker.wake(); }).join();
  REQUIRE(std::raise(SIGUSR1) == 0);
  CHECK_FALSE(signalled);
  run_until(loop, [&] { return signalled && woken; });
}

TEST_CASE("a worker is bounded, works off the loop and reports on it in order") {
  Loop loop;
  std::binary_semaphore gate(0);
  const auto loop_thread = std::this_thread::get_id();
  std::thread::id work_thread;
  std::string order;
  Worker worker(loop, 2);
  CHECK(worker.submit([&] { gate.acquire(); }, [&] { order += '1'; }));
  CHECK(worker.submit([&] { work_thread = std::this_thread::get_id(); },
                      [&] { order += std::this_thread::get_id() == loop_thread ? '2' : '!'; }));
  CHECK_FALSE(worker.submit([] {}, [&] { order += '3'; }));
  run_for(loop, 5ms);
  CHECK(order.empty());
  gate.release();
  run_until(loop, [&] { return worker.unfinished() == 0; });
  CHECK(order == "12");
  CHECK(work_thread != loop_thread);

  CHECK(worker.submit([] { throw std::runtime_error("no hash"); }, [&] { order += '4'; }));
  CHECK_THROWS_WITH(loop.run(), "no hash");
  CHECK(order == "12");
}

TEST_CASE("a worker finishes what it has begun before it begins more") {
  Loop loop;
  std::binary_semaphore gate(0);
  std::string order;
  Worker worker(loop, 4);
  CHECK(worker.submit([&] { gate.acquire(); }, [&] { order += '1'; }, Worker::Kind::continuing));
  CHECK(worker.submit([] {}, [&] { order += '4'; }));
  CHECK(worker.submit([] {}, [&] { order += '2'; }, Worker::Kind::continuing));
  CHECK(worker.submit([] {}, [&] { order += '3'; }, Worker::Kind::continuing));
  gate.release();
  run_until(loop, [&] { return worker.unfinished() == 0; });
  CHECK(order == "1234");
}

TEST_CASE("the clocks and the descriptor limit") {
  CHECK(boot_id().size() == 36);
  const auto before = std::chrono::floor<Millis>(std::chrono::system_clock::now().time_since_epoch());
  CHECK(std::chrono::abs(wall_now() - before) < longest_wait);

  Loop loop;
  Timer timer(loop, [&] {
    const Millis cached = loop.now();
    std::this_thread::sleep_for(3ms);
    CHECK(loop.now() == cached);
    CHECK(boot_now() > cached);
    loop.stop();
  });
  timer.start(0ms);
  loop.run();

  rlimit limit{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit.rlim_cur = 100;
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  CHECK(raise_descriptor_limit() == limit.rlim_max);
}

}  // namespace freshgate::net::test
