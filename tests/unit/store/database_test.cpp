// What goes into a database comes out again, by the right query and through an index.
#include <algorithm>
#include <random>

#include <sqlite3.h>

#include "proxy/store/packing.hpp"
#include "proxy/store/schema.hpp"
#include "tests/unit/store/scratch.hpp"

namespace freshgate::store::test {
namespace {

using Kind = Query::Kind;

Sequences sequences_of(const std::vector<Message>& messages) {
  Sequences sequences;
  for (const Message& each : messages) sequences.push_back(each.key.sequence);
  return sequences;
}

TEST_CASE("every member survives a restart") {
  const Scratch scratch;
  Database(scratch.database()).apply(version_1_contents());
  Database database(scratch.database());
  check_holds_version_1_contents(database);
}

TEST_CASE("each mark of a message's progress survives a restart by itself, set or cleared by an update") {
  for (bool Progress::* mark :
       {&Progress::command, &Progress::replaceable, &Progress::observed, &Progress::owns_id, &Progress::ahead,
        &Progress::journaled, &Progress::replaced}) {
    Progress marked;
    marked.*mark = true;
    const Scratch scratch;
    const auto holds = [&](const Progress& first, const Progress& second) {
      const std::vector<Message> stored = Database(scratch.database()).all_messages();
      return same(stored.at(0), message(1, 1, first)) && same(stored.at(1), message(1, 2, second));
    };
    Database(scratch.database())
        .apply(writing({.sessions = {{.id = 1}}, .messages = {message(1, 1, marked), message(1, 2)}}));
    CHECK(holds(marked, {}));
    Database(scratch.database())
        .apply(writing({.progress = {{message(1, 1).key, {}}, {message(1, 2).key, marked}}}));
    CHECK(holds({}, marked));
  }
}

TEST_CASE("a file of version 1 opens whole, and its drops are counted") {
  const Scratch scratch;
  write_version_1(scratch);
  Database database(scratch.database());
  check_holds_version_1_contents(database);
  CHECK(database.connection().integer("PRAGMA user_version") == schema_version);
  database.set_drop_history(1);
  database.apply(writing({.drops = {{.device = "newer"}}}));
  CHECK((database.all_drops() == std::vector<Drop>{{.device = "newer"}}));
}

struct Anything {
  template <typename T>
  operator T() const {
    return T{};
  }
};

template <typename T, typename... Members>
constexpr std::size_t member_count() {
  if constexpr (requires { T{Members{}..., Anything{}}; }) {
    return member_count<T, Members..., Anything>();
  } else {
    return sizeof...(Members);
  }
}

template <typename T>
constexpr std::size_t unlisted = member_count<T>() - std::tuple_size_v<decltype(fields(std::declval<T&>()))>;

TEST_CASE("no member of a record is missing from fields.hpp") {
  // Four have columns of their own, and `predates_restore` and `correction` are not stored.
  CHECK(unlisted<Message> == 6);
  CHECK(unlisted<SessionRecord> == 0);
  CHECK(unlisted<Will> == 0);
  CHECK(unlisted<codec::SubscriptionOptions> == 0);
  CHECK(unlisted<SubscriptionRecord> == 0);
  CHECK(unlisted<Identity> == 0);
  CHECK(unlisted<FlowRecord> == 0);
  CHECK(unlisted<StateReader> == 0);
  CHECK(unlisted<StateValue> == 0);
  CHECK(unlisted<Drop> == 0);
  CHECK(unlisted<Boot> == 0);
  CHECK(unlisted<Meta> == 0);
  CHECK(unlisted<JournalMeta> == 0);
  CHECK(unlisted<JournalGap> == 0);
  CHECK(unlisted<ReplyChange> == 0);
  CHECK(unlisted<AwaitedReply> == 0);
  CHECK(unlisted<ReceiptSubject> == 0);
  // These are stored as columns.
  CHECK(member_count<Progress>() == 10);
  CHECK(member_count<Exchange>() == 5);
  CHECK(member_count<SeenId>() == 3);
  CHECK(member_count<Batch>() == 13);
}

TEST_CASE("a record from before a member was added gives it its default") {
  const auto meta = Unpacker::unpack<Meta>(Packer::pack(StateReader{5, 8}));  // two numbers, of Meta's four
  CHECK((meta == Meta{.next_sequence = 5, .written_at = at(4)}));
}

TEST_CASE("any changed or missing byte of a record is damage") {
  const std::string bytes = Packer::pack(version_1_contents().sessions[0]);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 0x10;
    CHECK_THROWS_AS(Unpacker::unpack<SessionRecord>(changed), Error);
    CHECK_THROWS_AS(Unpacker::unpack<SessionRecord>(bytes.substr(0, i)), Error);
  }
}

// batch.hpp's comments, as code.
Sequences model_answer(const std::map<MessageKey, Message>& model, const Query& query) {
  std::vector<Message> found;
  for (const auto& [key, each] : model) {
    const Progress& progress = each.progress;
    const bool in_lane = key.session == query.key.session && key.direction == query.key.direction;
    const bool fresh = in_lane && progress.stage == Stage::fresh;
    const std::array wanted = {in_lane && key > query.key,
                               fresh && key > query.key && (query.commands || !progress.command),
                               fresh && key < query.key && progress.replaceable && each.topic == query.topic,
                               progress.due <= query.due, key > query.key};
    if (wanted.at(static_cast<std::size_t>(query.kind))) found.push_back(each);
  }
  if (query.kind == Kind::due) {
    std::ranges::sort(found, {}, [](const Message& m) { return std::pair(m.progress.due, m.key.sequence); });
  }
  Sequences sequences;
  std::uint64_t bytes = 0;
  for (const Message& each : found) {
    sequences.push_back(each.key.sequence);
    bytes += each.size();
    if (sequences.size() >= query.max_messages || bytes >= query.max_bytes) break;
  }
  return sequences;
}

TEST_CASE("random batches are answered as a map would answer them") {
  std::mt19937 random(1);
  const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
  const auto any_key = [&] {
    const Sequence sequence = below(120);
    return MessageKey{1 + sequence % 3, static_cast<Direction>(sequence % 2), sequence};
  };
  const auto any_progress = [&] {
    return Progress{static_cast<Stage>(below(2) * below(3)),
                    static_cast<codec::PacketId>(below(65536)),
                    below(4) == 0 ? never : at(below(3) * 100 + 1),
                    below(3) != 0,
                    below(2) == 0,
                    below(2) == 0};
  };
  const auto any_topic = [&] { return std::string(below(2), 't'); };

  Database database;
  std::map<MessageKey, Message> model;
  for (int round = 0; round < 1000; ++round) {
    Batch batch = writing();
    for (unsigned i = below(4); i > 0; --i) {
      batch.messages.push_back({any_key(), any_topic(), std::string(below(200), 'p')});
      batch.messages.back().progress = any_progress();
      model[batch.messages.back().key] = batch.messages.back();
    }
    for (unsigned i = below(4); i > 0; --i) {
      const auto& [key, progress] = batch.progress.emplace_back(ProgressChange{any_key(), any_progress()});
      if (model.contains(key)) model[key].progress = progress;
    }
    for (unsigned i = below(round % 200 < 150 ? 3 : 30); i > 0; --i) {
      model.erase(batch.erased.emplace_back(any_key()));
    }
    for (const Kind kind : {Kind::page, Kind::oldest, Kind::replaced, Kind::due, Kind::scan}) {
      batch.queries.push_back(
          {kind, any_key(), any_topic(), at(below(250)), below(2) == 0, below(9), below(900)});
      if (below(9) == 0) batch.queries.back().key.sequence = below(2) == 0 ? 0 : ~0ULL;
    }

    const BatchResult outcome = database.apply(batch);
    REQUIRE(outcome.answers.size() == batch.queries.size());
    for (const Answer& answer : outcome.answers) {
      CAPTURE(answer.query.kind);
      REQUIRE(sequences_of(answer.messages) == model_answer(model, answer.query));
      for (const Message& each : answer.messages) REQUIRE(same(each, model[each.key]));
    }
    Instant next_due = never;
    std::map<std::pair<SessionId, Direction>, std::pair<std::uint64_t, std::uint64_t>> expected, stored;
    for (const auto& [key, each] : model) {
      next_due = std::min(next_due, each.progress.due);
      expected[{key.session, key.direction}].first += 1;
      expected[{key.session, key.direction}].second += each.size();
    }
    for (const FlowUsage& lane : database.load().flows) {
      stored[{lane.session, lane.direction}] = {lane.usage.messages, lane.usage.bytes};
    }
    REQUIRE((outcome.next_due == next_due));
    REQUIRE((stored == expected));
  }
}

// Of all statements, since the last call.
int counted(Database& database, int counter) {
  int total = 0;
  sqlite3* handle = database.connection().handle();
  for (auto* each = sqlite3_next_stmt(handle, nullptr); each != nullptr;
       each = sqlite3_next_stmt(handle, each)) {
    total += sqlite3_stmt_status(each, counter, 1);
  }
  return total;
}

TEST_CASE("the work of a batch, a listing or a start does not grow with what is stored") {
  Database database;
  Batch stock = writing();
  for (Sequence sequence = 1; sequence <= 3000; ++sequence) {
    stock.messages.push_back(message(1, sequence, {.due = at(50), .command = true, .replaceable = true}));
    stock.drops.emplace_back();
  }
  database.set_drop_history(3000);
  database.apply(stock);
  const MessageKey middle{1, Direction::to_device, 1500};
  const Query not_a_command{.kind = Kind::oldest, .key = {1}};
  database.apply({.queries = {not_a_command}});  // the first such search does read the lane

  const auto check_cheap = [&](const std::function<void()>& step) {
    counted(database, SQLITE_STMTSTATUS_VM_STEP);
    step();
    CHECK(counted(database, SQLITE_STMTSTATUS_VM_STEP) < 1000);
    CHECK(counted(database, SQLITE_STMTSTATUS_SORT) == 0);
  };
  for (const Query& query :
       {Query{Kind::page, middle}, Query{.kind = Kind::oldest, .key = middle, .commands = true},
        not_a_command, Query{Kind::replaced, middle, "other"}, Query{Kind::replaced, middle, "t"},
        Query{Kind::scan, middle}, Query{.kind = Kind::due, .due = at(49)},
        Query{.kind = Kind::due, .due = at(50)}}) {
    CAPTURE(query.kind);
    check_cheap([&] { database.apply({.queries = {query}}); });
  }
  check_cheap([&] { database.load(); });
  check_cheap([&] { database.list_lane({.session = 1, .after = 1500, .limit = 3}); });
  check_cheap([&] { database.search_drops({.device = "none", .before = 1500, .max_examined = 20}); });
  Batch many_ids = writing();
  for (std::uint64_t i = 0; i < 3000; ++i) many_ids.ids.push_back({1, i, never});
  database.apply(many_ids);
  check_cheap([&] {
    database.apply(writing({.messages = {message(1, 4000)},
                            .progress = {{middle, {}}},
                            .erased = {middle},
                            .drops = {{}},
                            .ended = {2}}));
  });
}

TEST_CASE("exchanges, ids, state values and sessions are erased when a batch says so") {
  Database database;
  database.apply(version_1_contents());
  Batch batch = writing();
  std::array<std::size_t, 4> expected{2, 1, 2, 1};
  SUBCASE("a closed exchange") {
    batch.exchanges = {{{7, Direction::from_device, 40000}, false}, {{7, Direction::to_device, 1}, false}};
    expected[1] = 0;
  }
  SUBCASE("a forgotten id") {
    batch.ids = {{7, 2, long_ago}};
    expected[2] = 1;
  }
  SUBCASE("an id past its window") {
    batch.meta->written_at = at(6000);
    expected[2] = 1;
  }
  SUBCASE("a cleared value") {
    batch.state_values = {{"main", awkward, "new"}, {"main", awkward, ""}};
    expected[3] = 0;
  }
  SUBCASE("an ended session") {
    batch.ended = {7};
    expected = {1, 0, 0, 1};
  }
  database.apply(batch);
  const Snapshot left = database.load();
  CHECK((std::array{left.sessions.size(), left.exchanges.size(), left.ids.size(), left.state_values.size()} ==
         expected));
}

TEST_CASE("a batch that fails leaves nothing behind") {
  Database database;
  database.apply(version_1_contents());
  database.connection().script("PRAGMA max_page_count = 50");
  Batch batch = filling(100, 100, 10'000);
  batch.drops = {{}};
  CHECK_THROWS_WITH_AS(database.apply(batch), "database or disk is full", Error);
  batch.meta.reset();
  CHECK_THROWS_WITH_AS(database.apply(batch), "a batch that writes has no meta", Error);
  check_holds_version_1_contents(database);
}

std::vector<DropId> ids_of(const DropPage& page) {
  std::vector<DropId> ids;
  ids.reserve(page.drops.size());
  for (const StoredDrop& stored : page.drops) ids.push_back(stored.id);
  return ids;
}

TEST_CASE("drops are searched and paged") {
  Database database;
  database.apply(writing({.drops = {{.time = wall(10), .device = "a", .topic = "s/1/cmd", .rule = "r"},
                                    {.time = wall(20), .device = "b", .topic = "s/+", .observed = true},
                                    {.time = wall(30), .device = "a", .reason = DropReason::purged},
                                    {.time = wall(5), .device = awkward, .topic = "s/2/cmd"}}}));
  const struct {
    DropSearch search;
    std::vector<DropId> ids;
    bool more;
    DropId cursor;
  } cases[] = {{{}, {4, 3, 2, 1}, false, 1},
               {{.device = "a"}, {3, 1}, false, 1},
               {{.device = awkward}, {4}, false, 1},
               {{.topic = "s/+"}, {2}, false, 1},
               {{.topic_filter = "s/+/cmd"}, {4, 1}, false, 1},
               {{.rule = "r"}, {1}, false, 1},
               {{.reason = DropReason::purged}, {3}, false, 1},
               {{.observed = true}, {2}, false, 1},
               {{.since = wall(10), .until = wall(20)}, {2, 1}, false, 1},
               {{.limit = 2}, {4, 3}, true, 3},
               {{.before = 3, .limit = 2}, {2, 1}, false, 1},
               {{.before = ~0ULL, .limit = 1}, {4}, true, 4},
               {{.after = 1, .limit = 2}, {2, 3}, true, 3},
               {{.device = "b", .after = 2}, {}, false, 4},
               {{.after = ~0ULL}, {}, false, 4},
               {{.rule = "r", .max_examined = 2}, {}, true, 3}};
  for (const auto& each : cases) {
    CAPTURE(&each - cases);
    const DropPage page = database.search_drops(each.search);
    CHECK(ids_of(page) == each.ids);
    CHECK(page.more == each.more);
    CHECK(page.cursor == each.cursor);
    CHECK(page.newest == 4);
  }
}

TEST_CASE("the drop history is bounded in rows and bytes, and its ids only grow") {
  Database database;
  database.apply(writing({.drops = std::vector<Drop>(5)}));
  database.set_drop_history(2);
  database.apply(writing({.drops = std::vector<Drop>(3)}));
  CHECK(ids_of(database.search_drops({})) == std::vector<DropId>{8, 7});
  database.set_drop_history(0);
  database.apply(writing({.drops = {{}}}));
  CHECK(database.connection().integer(
            "SELECT (SELECT count(*) FROM drops) + (SELECT count(*) FROM drop_shares) + "
            "(SELECT count(*) FROM drops_by_share)") == 0);

  std::string euros;
  for (int i = 0; i < 20'000; ++i) euros += "€";
  database.set_drop_history(10);
  database.apply(
      writing({.drops = {{wall(1), euros, euros, {}, euros, euros, {}, false, {}, euros, euros}}}));
  const DropPage page = database.search_drops({.device = euros, .topic = euros});
  REQUIRE(ids_of(page) == std::vector<DropId>{10});
  CHECK(page.drops[0].drop.topic == euros.substr(0, 510));
  CHECK(database.connection().integer("SELECT length(record) FROM drops") < 2100);
}

struct History {
  History() { database.set_drop_history(1000); }

  static Drop command(const std::string& device) {
    return {.device = device, .rule = "gate", .command = true};
  }
  static Drop telemetry(const std::string& device) { return {.device = device, .rule = "readings"}; }
  void add(const Drop& drop, std::size_t count) {
    database.apply(writing({.drops = std::vector(count, drop)}));
  }
  auto kept(const Drop& drop) { return std::ranges::count(database.all_drops(), drop); }

  Database database;
};

TEST_CASE_FIXTURE(History, "no amount of telemetry erases a command's drop") {
  add(command("gate"), 1000);
  add(telemetry("gate"), 1100);
  for (int number = 0; number < 1100; ++number) add(telemetry(std::to_string(number)), 1);
  CHECK(kept(command("gate")) == 1000);
  CHECK(database.all_drops().size() == 2000);
}

TEST_CASE_FIXTURE(History, "a device that floods the history pushes out its own drops") {
  for (const auto kind : {command, telemetry}) {
    add(kind("quiet"), 300);
    add(kind("flood"), 3000);
    add(kind("late"), 100);
    CHECK(kept(kind("quiet")) == 300);
    CHECK(kept(kind("late")) == 100);
    CHECK(kept(kind("flood")) == 600);
  }
}

TEST_CASE_FIXTURE(History, "among small shares the oldest drop goes, and a flood takes only a hundredth") {
  for (int number = 0; number < 1000; ++number) add(command(std::to_string(number)), 1);
  add(command("flood"), 2000);
  CHECK(kept(command("flood")) == 10);
  CHECK(database.all_drops().front().device == "10");
}

TEST_CASE("a lane is listed in pages") {
  Database database;
  database.apply(filling(1, 3, 1000));
  LanePage page = database.list_lane({.session = 1, .limit = 2});
  CHECK(sequences_of(page.messages) == Sequences{1, 2});
  CHECK(page.more);
  page = database.list_lane({.session = 1, .after = 2, .limit = 1});
  CHECK(sequences_of(page.messages) == Sequences{3});
  CHECK(!page.more);
}

}  // namespace
}  // namespace freshgate::store::test
