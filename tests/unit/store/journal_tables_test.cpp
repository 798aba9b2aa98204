// The journal's chunks: what a search finds in them, their bounds, and reading them from a stopped gateway.
#include <numeric>
#include <random>

#include "proxy/store/journal_log.hpp"
#include "proxy/store/story_search.hpp"
#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

using core::CommandOutcome;

UnixTime story_time(std::uint64_t number) {
  return UnixTime(1'700'000'000s + 1s * number);
}

// Command N is for the device "dM", where M is N % 7, and has the id "iN".
struct Teller {
  void begin(Sequence number) { begin(number, "d" + std::to_string(number % 7)); }
  void begin(Sequence number, const std::string& device) {
    const std::string id = "i" + std::to_string(number);
    const bool to_device = number % 2 == 0;
    core::append_item(items, {number, ++change, story_time(number)},
                      core::Heading{.stored = true,
                                    .receiver = to_device ? std::string_view(device) : "",
                                    .sender = to_device ? "" : std::string_view(device),
                                    .id = id,
                                    .topic = number % 3 == 0 ? "site/3/cmd" : "other",
                                    .payload = {4, "open"}});
  }
  void tell(Sequence number, CommandOutcome outcome) {
    core::append_item(items, {number, ++change, story_time(number) + 1ms}, core::Step{.outcome = outcome});
  }
  Batch batch() {
    Batch batch{.meta = Meta{}};
    batch.journal.items = std::exchange(items, {});
    return batch;
  }

  std::string items;
  std::uint64_t change = 0;
};

std::vector<Sequence> numbers_in(Database& database, StorySearch search) {
  std::vector<Sequence> numbers;
  do {
    const StoryPage page = database.search_stories(search);
    REQUIRE(page.stories.size() <= search.limit);
    for (const Story& story : page.stories) numbers.push_back(story.number);
    search.before = page.next;
  } while (search.before);
  return numbers;
}

TEST_CASE("every search of the journal finds what a plain list would, in whatever order it was written") {
  constexpr Sequence count = 1500;
  std::vector<Sequence> order(count);
  std::iota(order.begin(), order.end(), 1);
  SUBCASE("in order") {}
  SUBCASE("shuffled") {
    std::ranges::shuffle(order, std::minstd_rand(1));
  }
  Database database;
  Teller teller;
  for (const Sequence number : order) {
    teller.begin(number);
    if (number % 100 == 0) database.apply(teller.batch());
  }
  const std::uint64_t all_begun = teller.change;
  for (const Sequence number : order) {
    if (number % 5 != 0) continue;
    teller.tell(number, CommandOutcome::delivered);
    if (number % 250 == 0) database.apply(teller.batch());
  }
  // Some of it has not been written, and some has been written since it was copied.
  database.apply(Teller(teller).batch());
  teller.begin(count + 1);
  teller.tell(10, CommandOutcome::executed);
  const auto unwritten = std::make_shared<const std::string>(teller.items);

  const auto check = [&](StorySearch search, const std::function<bool(Sequence)>& wanted) {
    search.unwritten = unwritten;
    search.limit = 37;
    std::vector<Sequence> expected;
    for (Sequence number = count + 1; number > 0; --number) {
      if (wanted(number)) expected.push_back(number);
    }
    CHECK((numbers_in(database, search) == expected));
  };
  check({}, [](Sequence) { return true; });
  check({.number = 700}, [](Sequence number) { return number == 700; });
  check({.number = count + 2}, [](Sequence) { return false; });
  check({.device = "d3"}, [](Sequence number) { return number % 7 == 3; });
  check({.device = ""}, [](Sequence) { return false; });
  check({.id = "i1"}, [](Sequence number) { return number == 1; });
  check({.id = "i1501"}, [](Sequence number) { return number == 1501; });
  check({.topic = "site/+/cmd"}, [](Sequence number) { return number % 3 == 0; });
  check({.outcome = CommandOutcome::queued}, [](Sequence number) { return number % 5 != 0; });
  check({.outcome = CommandOutcome::executed}, [](Sequence number) { return number == 10; });
  check({.since = story_time(400), .until = story_time(600)},
        [](Sequence n) { return n >= 400 && n <= 600; });
  check({.changed_after = all_begun}, [](Sequence number) { return number % 5 == 0 || number > count; });
  CHECK(database.connection().integer("SELECT max(size) FROM story_summaries") <= 48'000);
}

TEST_CASE("the journal keeps its latest commands, and a lower limit takes effect") {
  Database database;
  database.set_journal_history(1000);
  Teller teller;
  for (Sequence number = 1; number <= 5000; ++number) {
    teller.begin(number);
    if (number % 100 == 0) database.apply(teller.batch());
  }
  teller.tell(1, CommandOutcome::delivered);  // of a story that has gone
  database.apply(teller.batch());
  const std::vector<Story> stories = database.all_stories();
  CHECK(stories.size() >= 1000);
  CHECK(stories.size() < 1300);
  CHECK(stories.front().number == 5001 - stories.size());
  database.set_journal_history(0);
  database.apply(teller.batch());
  CHECK(database.connection().integer("SELECT count(*) FROM stories") == 0);
  CHECK(database.connection().integer("SELECT sum(length(items)) FROM journal_log") == 0);
}

TEST_CASE("a device that floods the journal loses its own stories first") {
  constexpr Sequence limit = 4000, before_flood = 1000, count = 16'000;
  Database database;
  database.set_journal_history(limit);
  Teller teller;
  const auto is_quiet = [](Sequence number) { return number <= before_flood || number % 15 == 0; };
  for (Sequence number = 1; number <= count; ++number) {
    teller.begin(number, is_quiet(number) ? "quiet" + std::to_string(number % 101) : "chatty");
    if (number > 500 && is_quiet(number - 500)) teller.tell(number - 500, CommandOutcome::delivered);
    if (number % 100 == 0) database.apply(teller.batch());
    if (number == count / 2) database.load();  // as at a start
  }
  const std::vector<Story> stories = database.all_stories();
  CHECK(stories.size() < limit + 300);
  CHECK(std::ranges::count_if(stories, is_quiet, &Story::number) == 2000);
  CHECK(std::ranges::count(stories, CommandOutcome::delivered, &Story::outcome) == 1967);
  const std::vector<Sequence> chatty = numbers_in(database, {.device = "chatty"});
  CHECK(chatty.front() == count);
  CHECK(chatty.back() > count - 3000);
  CHECK(database.connection().integer("SELECT count(*) FROM stories") < 50);
}

TEST_CASE("devices that are long gone do not keep the journal from a busy one") {
  Database database;
  database.set_journal_history(2000);
  Teller teller;
  for (Sequence number = 1; number <= 6000; ++number) {
    teller.begin(number, number <= 2000 ? "gone" + std::to_string(number) : "busy");
    if (number % 100 == 0) database.apply(teller.batch());
  }
  CHECK(numbers_in(database, {.device = "busy"}).size() >= 400);
  CHECK(numbers_in(database, {.device = "gone1"}).empty());
  CHECK(numbers_in(database, {.device = "gone1000"}).size() == 1);
}

TEST_CASE("late steps and replies pass through a short log, and a restart in a fold repeats none") {
  constexpr Sequence count = 3000;
  Database database;
  Teller teller;
  for (Sequence number = 1; number <= count; ++number) teller.begin(number);
  std::size_t bytes = teller.items.size();
  database.apply(teller.batch());
  for (Sequence turn = 1; turn <= 1000; ++turn) {
    teller.tell(turn * 7 % count, CommandOutcome::delivered);
    Batch batch = teller.batch();
    bytes += batch.journal.items.size();
    batch.journal.replies.awaited = {{.number = turn, .state = core::ReplyState::awaited}};
    if (turn > 300) batch.journal.replies.settled = {turn - 300};
    database.apply(batch);
    if (turn % 258 != 0 && turn != 1000) continue;
    const std::vector<core::AwaitedReply> awaited = database.load().awaited;
    CHECK(awaited.size() == std::min<Sequence>(turn, 300));
    CHECK(awaited.back().number == turn);
    CHECK(numbers_in(database, {.outcome = CommandOutcome::delivered}).size() == turn);
    CHECK(database.connection().integer("SELECT count(*) FROM journal_log") < 270);
  }
  CHECK(database.connection().integer("SELECT sum(size) FROM story_summaries") +
            read_logged_items(database.connection()).size() ==
        bytes);
}

TEST_CASE("a story is cut to its bounds, is begun once, and does not grow with resends") {
  const std::string longest(65535, 'x');
  std::string properties;
  codec::PropertyWriter(properties)
      .add_user_property("large", longest)
      .add(codec::PropertyId::response_topic, "r")
      .add_user_property("unit", "°C");
  const core::Heading heading{.upstream = longest,
                              .receiver = longest,
                              .sender = longest,
                              .id = longest,
                              .topic = longest,
                              .rule = longest,
                              .payload = {longest.size(), longest},
                              .properties = codec::Properties(properties)};
  Database database;
  Teller teller;
  for (int count = 0; count < 500; ++count) {
    core::append_item(teller.items, {1, ++teller.change, story_time(1)}, heading);
    teller.tell(1, CommandOutcome::sent);
  }
  teller.tell(1, CommandOutcome::delivered);
  database.apply(teller.batch());
  CHECK(database.connection().integer("SELECT sum(size) FROM story_summaries") < 2500);
  const Story story =
      database.search_stories({.device = longest, .id = longest, .topic = longest}).stories.at(0);
  CHECK(story.events.size() == 2);
  CHECK(story.payload.size == 65535);
  CHECK(story.payload.start.value().size() == core::max_story_payload);
  CHECK((story.user_properties == decltype(story.user_properties){{"unit", "°C"}}));
}

TEST_CASE("a changed byte in the journal is noticed") {
  Database database;
  Teller teller;
  teller.begin(1);
  database.apply(teller.batch());
  database.connection().script(
      "UPDATE stories SET items = CAST(substr(items, 1, 30) || '?' || substr(items, 32) AS BLOB)");
  CHECK_THROWS_WITH_AS(database.all_stories(), "a part of the journal does not match its checksum", Error);
}

TEST_CASE(
    "a version 1 store has an empty journal, takes one, and can be read without a change while stopped") {
  const Scratch scratch;
  write_version_1(scratch);
  CHECK(StoppedJournal(scratch.path).search({}).stories.empty());
  Teller teller;
  const core::AwaitedReply awaited{7,
                                   2,
                                   core::ReplyState::awaited,
                                   "gate",
                                   5s,
                                   11,
                                   {12, ~0ULL},
                                   true,
                                   at(1),
                                   at(2),
                                   core::ReceiptSubject{"topic", "properties", "id", at(3), 4ms, true}};
  {
    Driver driver(scratch.path);
    CHECK(driver.store.take_snapshot().meta.journal.unsure_from == 0);
    teller.begin(2);
    Batch batch = teller.batch();
    batch.journal.replies.awaited = {awaited};
    teller.tell(2, CommandOutcome::delivered);
    batch.meta->journal = {.running = true, .complete_until = story_time(2), .sequels = teller.items};
    driver.commit(batch);
    CHECK_THROWS_WITH_AS(StoppedJournal{scratch.path}, doctest::Contains("is in use"), Error);
  }
  const auto files = scratch.contents();
  {
    const StoppedJournal journal(scratch.path);
    CHECK(journal.search({}).stories.at(0).outcome() == CommandOutcome::delivered);
    CHECK(journal.gaps(story_time(9)).at(0).until == story_time(9));
  }
  CHECK((scratch.contents() == files));
  CHECK((Database(scratch.database()).load().awaited == std::vector{awaited}));
}

}  // namespace
}  // namespace freshgate::store::test
