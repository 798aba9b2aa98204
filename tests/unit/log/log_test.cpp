// Line formats, the rate limit on a virtual clock, and the logger on real pipes.
#include <thread>
#include <vector>

#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include "proxy/log/line.hpp"
#include "proxy/log/logger.hpp"
#include "proxy/log/rate_limit.hpp"

namespace freshgate::log {
namespace {

using namespace std::chrono_literals;

std::string line(Format format, Fields fields) {
  const std::chrono::system_clock::time_point time(1'700'000'000'007ms);
  int ends[2] = {};
  REQUIRE(pipe(ends) == 0);
  Output(ends[1]).post(Level::warn, format, format_body(format, "dropped", fields), time);
  std::string text(4096, '\0');
  text.resize(read(ends[0], text.data(), text.size()));
  close(ends[0]);
  close(ends[1]);
  return text;
}

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

// Nobody reads the pipe until start_reading().
class PipedLogger {
 public:
  explicit PipedLogger(int write_flags = 0) {
    REQUIRE(pipe(ends_) == 0);
    fcntl(ends_[1], F_SETFL, write_flags);
    logger_.emplace(ends_[1]);
  }

  Logger* operator->() { return &*logger_; }
  void info(Fields fields) { logger_->write(Level::info, "event", fields); }
  void close_reader() { close(ends_[0]); }

  void start_reading() {
    reader_ = std::thread([this] {
      char block[4096];
      for (ssize_t count = 0; (count = read(ends_[0], block, sizeof block)) > 0;) text_.append(block, count);
      close_reader();
    });
  }

  std::string finish() {
    logger_.reset();
    close(ends_[1]);
    if (reader_.joinable()) reader_.join();
    return text_;
  }

 private:
  int ends_[2] = {};
  std::optional<Logger> logger_;
  std::thread reader_;
  std::string text_;
};

TEST_CASE("a line carries its fields in both formats") {
  const Fields fields = {{"topic", "a/b"}, {"age_ms", 2s},           {"n", -3},
                         {"ok", true},     {"ratio", 0.5},           {"id", std::optional<int>()},
                         {"level", 4U},    {"why", "it is too old"}, {"none", ""}};
  CHECK(line(Format::text, fields) ==
        "2023-11-14T22:13:20.007Z warn  dropped topic=a/b age_ms=2000 n=-3 ok=true ratio=0.5 field_level=4 "
        "why=\"it is too old\" none=\"\"\n");
  CHECK(
      line(Format::json, fields) ==
      R"({"time":"2023-11-14T22:13:20.007Z","level":"warn","message":"dropped","topic":"a/b","age_ms":2000,)"
      R"("n":-3,"ok":true,"ratio":0.5,"field_level":4,"why":"it is too old","none":""})"
      "\n");
}

TEST_CASE("a value cannot forge a line or a field") {
  const std::pair<std::string, std::string> rows[] = {
      {"a\r\nerror b", R"("a\r\nerror b")"},
      {"a\" rule=\"x", R"("a\" rule=\"x")"},
      {"rule=x", R"("rule=x")"},
      {"\x1b[2J", R"("\u001b[2J")"},
      {"\xC2\x9B", R"("\u009b")"},
      {"\xE2\x80\xA8", R"("\u2028")"},
      {"\xFF\xC3", R"("\ufffd\ufffd")"},
      {std::string("a\0b", 3), R"("a\u0000b")"},
  };
  for (const auto& [value, shown] : rows) {
    CHECK(format_body(Format::text, "m", Fields{{"id", value}}) == "m id=" + shown);
    CHECK(format_body(Format::json, "m", Fields{{"id", value}}) == R"("message":"m","id":)" + shown);
  }
  CHECK(format_body(Format::text, "a\nb", {}) == "a\\nb");
}

TEST_CASE("a long value is cut between characters") {
  const std::string kept(max_value_bytes - 1, 'x');
  CHECK(format_body(Format::text, "m", Fields{{"id", kept + "éé"}}) ==
        "m id=\"" + kept + "... (1027 bytes)\"");
}

TEST_CASE("the rate limit") {
  RateLimit limit;
  const RateLimit::Time start{};
  const auto admitted = [&](int count, bool distinct, RateLimit::Time now) {
    int passed = 0;
    for (int i = 0; i < count; ++i) {
      passed += limit.admit(Level::warn, "dropped", distinct ? std::to_string(i) : "same", now) ? 1 : 0;
    }
    return passed;
  };

  SUBCASE("passes a burst of distinct lines, then a steady trickle") {
    CHECK(admitted(1500, true, start) == 1000);
    CHECK(admitted(100, true, start + 1s) == 20);
    CHECK(limit.admit(Level::info, "connected", "connected", start + 1s));
    CHECK(admitted(1500, true, start + 1h) == 1000);
  }
  SUBCASE("counts repeats, which cost other lines nothing") {
    CHECK(admitted(5000, false, start) == 20);
    CHECK(admitted(900, true, start) == 900);
    const auto summaries = limit.take_summaries();
    REQUIRE(summaries.size() == 1);
    CHECK(summaries[0].message == "dropped");
    CHECK(summaries[0].count == 4980);
    CHECK(summaries[0].level == Level::warn);
    CHECK(limit.take_summaries().empty());
  }
  SUBCASE("shares one allowance among messages that do not fit its table") {
    for (int i = 0; i < 2000; ++i) limit.admit(Level::info, std::to_string(i), std::to_string(i), start);
    const auto summaries = limit.take_summaries();
    REQUIRE(summaries.size() == 1);
    CHECK(summaries[0].count == 2000 - RateLimit::max_messages - 1000);
  }
}

TEST_CASE("level and format change while running") {
  PipedLogger logger;
  logger.start_reading();
  logger->write(Level::debug, "hidden", {});
  logger.info({{"n", 1}});
  logger->configure(Level::debug, Format::json);
  logger->write(Level::debug, "shown", {});
  const std::string text = logger.finish();
  CHECK(occurrences(text, "\n") == 2);
  CHECK(occurrences(text, " info  event n=1\n") == 1);
  CHECK(text.ends_with("\"level\":\"debug\",\"message\":\"shown\"}\n"));
}

TEST_CASE("lines from several threads arrive whole") {
  PipedLogger logger;
  logger.start_reading();
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&logger, thread] {
      for (int i = 0; i < 200; ++i) logger.info({{"thread", thread}, {"i", i}, {"end", true}});
    });
  }
  for (std::thread& thread : threads) thread.join();
  const std::string text = logger.finish();
  CHECK(occurrences(text, " info  event thread=") == 800);
  CHECK(occurrences(text, " end=true\n") == 800);
}

TEST_CASE("every suppressed line is counted in a summary") {
  PipedLogger logger;
  logger.start_reading();
  for (int i = 0; i < 500; ++i) logger.info({});
  const std::uint64_t suppressed = logger->counts().suppressed;
  const std::string text = logger.finish();
  CHECK(suppressed > 0);
  CHECK(occurrences(text, " event\n") + suppressed == 500);
  CHECK(occurrences(text, "similar lines suppressed like=event count=") >= 1);
}

TEST_CASE("a stalled reader blocks nobody, and the loss is reported") {
  for (const int flags : {0, O_NONBLOCK}) {
    PipedLogger logger(flags);
    logger->configure(Level::debug, Format::text);
    const std::string filler(1000, 'x');
    for (int i = 0; i < 4000; ++i) logger->write(Level::debug, "event", Fields{{"filler", filler}});
    CHECK(!logger->flush(10ms));
    const std::uint64_t lost = logger->counts().lost;
    CHECK(lost > 1000);
    logger.start_reading();
    const std::string text = logger.finish();
    CHECK(occurrences(text, " event filler=") + lost == 4000);
    CHECK(occurrences(text, "log lines lost count=") >= 1);
  }
}

TEST_CASE("a closed reader costs lines, not the process") {
  PipedLogger logger;
  logger.close_reader();
  logger.info({});
  CHECK(logger->flush(60s));
  CHECK(logger->counts().lost == 1);
  logger.finish();
}

}  // namespace
}  // namespace freshgate::log
