// JSON as people save it, the typed reader's errors, and units.
#include "util/document/document.hpp"

#include <functional>

#include <doctest/doctest.h>

#include "util/document/reader.hpp"

namespace freshgate::document {
namespace {

using namespace std::literals;

std::string strict(std::string_view bytes) {
  const Document document = parse(bytes, "f.json");
  return Node(document).json();
}

std::string error_of(std::string_view bytes, const std::function<void(const Node&)>& read = {}) {
  try {
    const Document document = parse(bytes, "f.json");
    if (read) read(Node(document));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xFF);
    bytes += static_cast<char>(big_endian ? unit & 0xFF : unit >> 8);
  }
  return bytes;
}

TEST_CASE("document: every way of saving gives the same values") {
  const std::string rows[] = {
      R"({"a":[1,"é😀"]})",
      R"({"a":[1,"\u00e9\ud83d\ude00"]})",
      "\xEF\xBB\xBF{\"a\":[1,\"é😀\"]}\r\n",
      "// caf\xE9 \"\r{\"a\": /* ] \n */ [1, # one\n\"é😀\",/**/],\n} // end",
      "{\n\u00A0\u00A0\"a\":\t[1,\"é😀\"]}\x1A",
      utf16(u"\uFEFF{\"a\":[1,\"é😀\"]}\r\n", false),
      utf16(u"\uFEFF{\"a\":[1,\"é😀\"]}", true),
      utf16(u"{\"a\":[1,\"é😀\"]}", false),
      utf16(u"{\"a\":[1,\"é😀\"]}", true),
      "\uFEFF\uFEFF{\"a\":[1,\"é😀\"]}",
  };
  for (const std::string& row : rows) CHECK(strict(row) == R"({"a":[1,"é😀"]})");
}

TEST_CASE("document: what looks like a comment inside a string stays") {
  const std::string text = R"(["a/#","mqtt://b","/*",",]","\\","\"//"])";
  CHECK(strict(text) == text);
}

TEST_CASE("document: bad text is refused with its line and cause") {
  const std::pair<std::string, std::string> rows[] = {
      {"", "f.json: the text is empty"},
      {" // nothing\n", "f.json: the text is empty"},
      {"{\"a\":1,\n\"a\":2}", "f.json:2: the key \"a\" is repeated; it is also on line 1"},
      {"{\"r\":[{},\n{\"a\":1,\"\\u0061\":2}]}", "f.json:2: r[1]: the key \"a\" is repeated"},
      {"{\"a\":1\n\"b\":2}", "f.json:2: not valid JSON: unexpected string literal; expected '}' or a comma"},
      {"[,]", "f.json:1: not valid JSON: unexpected ','"},
      {"[1,,]", "f.json:1: not valid JSON: unexpected ','"},
      {"{\"a\":,}", "f.json:1: not valid JSON: unexpected ','"},
      {"{\r\rttl: 3}", "f.json:3: not valid JSON: \"ttl\" is not a number"},
      {"[1,NaN]", "f.json:1: not valid JSON: \"NaN\" is not a number"},
      {"[tru]", "f.json:1: not valid JSON: \"tru\" is not a number"},
      {"{\"ttl\": 30s}", "f.json:1: not valid JSON: \"30s\" is not a number"},
      {"```json\n{}\n```", "f.json:1: not valid JSON: remove the ``` lines"},
      {"{\n'a':1}", "f.json:2: JSON needs straight double quotes"},
      {"{“a”:1}", "f.json:1: JSON needs straight double quotes"},
      {"{\"a\":\"b\n}", "f.json:1: this string has no closing quote"},
      {"\n{} /* ", "f.json:2: this comment is never closed"},
      {"{\"a\":[1", "f.json:1: a: the text ends too early"},
      {"{}\n{}", "f.json:2: there is more text after the end"},
      {"{} \0 {}"s, "f.json:1: there is a NUL byte"},
      {"\n[\"caf\xE9\"]", "f.json:2: this string is not UTF-8"},
      {"[\"C:\\certs\"]", "f.json:1: not valid JSON: invalid string: forbidden character after backslash"},
      {"[1e999]", "f.json:1: this number is too large"},
      {"\xFF\xFE\"\0\x00\xD8\"\0"s, "f.json:1: this text is damaged"},
      {std::string(max_document_bytes + 1, ' '), "f.json: the text is larger than 4MiB"},
  };
  for (const auto& [text, expected] : rows) CHECK(error_of(text).substr(0, expected.size()) == expected);
}

TEST_CASE("document: depth and the number of values are bounded") {
  CHECK(error_of(std::string(max_depth, '[') + std::string(max_depth, ']')) == "no error");
  CHECK(error_of(std::string(100'000, '[')).ends_with("nested more than 32 levels deep"));
  std::string many = "[";
  for (std::size_t i = 0; i < max_values; ++i) many += "0,";
  CHECK(error_of(many + "]").ends_with("more than 200000 values"));
}

TEST_CASE("document: a file that cannot be read is named") {
  CHECK_THROWS_WITH(parse_file("/no/such.json"), "/no/such.json: cannot read it: No such file or directory");
  CHECK_THROWS_WITH(parse_file("/"), "/: cannot read it: Is a directory");
  CHECK_THROWS_WITH(parse_file("/dev/zero"), "/dev/zero: the file is larger than 4MiB");
}

TEST_CASE("document: values know their line and their source") {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const std::string inner = "[1 /* one */," + end + "]";
    const Document document = parse(std::string("{/*")
                                        .append(end)
                                        .append("*/\"a\":1")
                                        .append(end)
                                        .append(",\"b.c\":")
                                        .append(end)
                                        .append(inner)
                                        .append("}"),
                                    "");
    const Object top = Node(document).object({"a", "b.c"});
    CHECK(top.require("a").describe("odd") == "line 2: a: odd");
    CHECK(top.require("b.c").list()[0].describe("odd") == "line 4: [\"b.c\"][0]: odd");
    CHECK(top.require("b.c").source() == inner);
  }
}

TEST_CASE("document: an unknown key names the nearest") {
  const auto read = [](const Node& node) { node.object({"ttl", "max_age", "timestamp"}).require("ttl"); };
  CHECK(error_of("{\n\"tll\":\n1}", read) == R"(f.json:2: tll: unknown key "tll"; did you mean "ttl"?)");
  for (const std::string key : {"maxAge", "MAX-AGE", "max_age ", "mxa_age", "max_age_seconds"}) {
    CHECK(error_of("{\"" + key + "\":1}", read).ends_with(R"(did you mean "max_age"?)"));
  }
  CHECK(error_of(R"({"zone":1})", read).ends_with(R"(expected "ttl", "max_age" or "timestamp")"));
  CHECK(error_of(R"({"\u001b\n":1})", read).starts_with(R"(f.json:1: ["\u001b\n"]: unknown key "\u001b\n")"));
  CHECK(error_of("{}", read) == R"(f.json:1: the key "ttl" is missing)");
  CHECK(error_of("[]", read) == "f.json:1: expected an object in { }, but found a list");
}

TEST_CASE("document: typed values") {
  const Document document = parse(R"([7, "7", 7.0, 0.7e1, true, "false", 5, 1.5, "a", ["a","b"]])", "");
  const std::vector<Node> values = Node(document).list();
  for (int i = 0; i < 4; ++i) CHECK(values[i].integer(0, 7) == 7);
  CHECK(values[4].boolean());
  CHECK(!values[5].boolean());
  CHECK(values[6].choice<int>({{"auto", 0}, {"5", 55}}) == 55);
  CHECK(values[7].duration().count() == 1500);
  CHECK(values[8].one_or_more().size() == 1);
  CHECK(values[9].one_or_more()[1].string() == "b");

  for (const char* text :
       {"8", "-1", "1.5", "null", "true", "[]", "\"\"", "\"7 \"", "18446744073709551615", "1e300"}) {
    CHECK(error_of(text, [](const Node& node) {
            node.integer(0, 7);
          }).starts_with("f.json:1: expected a whole number from 0 to 7, but found "));
  }
  CHECK(error_of("1", [](const Node& node) { node.boolean(); }).ends_with("true or false, but found 1"));
  CHECK(error_of("null", [](const Node& node) { node.string(); }).ends_with("but found null"));
  CHECK(error_of("[]", [](const Node& node) { node.one_or_more(); }).ends_with("must not be empty"));
  CHECK(error_of("0", [](const Node& node) { node.duration(1s); }).ends_with("at least 1s, but found 0"));
  CHECK(error_of("2048", [](const Node& node) {
          node.size(0, 1024);
        }).ends_with("at most 1KiB, but found 2048"));
  CHECK(error_of(R"("Comand")", [](const Node& node) {
          node.index_in({"state", "command"});
        }).ends_with(R"(unknown value "Comand"; did you mean "command"?)"));
}

TEST_CASE("document: durations") {
  const std::pair<const char*, std::int64_t> rows[] = {
      {"0", 0},
      {"30", 30'000},
      {"0.001", 1},
      {"1.1", 1100},
      {"1e3", 1'000'000},
      {"500ms", 500},
      {"1.5s", 1500},
      {"30 s", 30'000},
      {"1h30m", 5'400'000},
      {"1h 30min", 5'400'000},
      {"7d", 604'800'000},
      {"2 minutes", 120'000},
      {"1m0.25s", 60'250},
      {"1s500ms", 1500},
  };
  for (const auto& [text, expected] : rows) {
    CAPTURE(text);
    CHECK(parse_duration(text).value_or(-1ms).count() == expected);
    CHECK(parse_duration(format_duration(expected * 1ms)).value_or(-1ms).count() == expected);
  }
  for (const char* text :
       {"",      " ",     "s",      "-1",       "-1s",   "1h30",   "30m1h", "5m5m", "1M",   "1,5s",  "1 000",
        "1 5ms", "0.1ms", "0.0001", "00:00:30", "1e400", "40000d", "nan",   "inf",  "0x10", "1.2.3s"}) {
    CAPTURE(text);
    CHECK(!parse_duration(text));
  }
  CHECK(format_duration(90'061'050ms) == "1d1h1m1.05s");
  CHECK(format_duration(-2s) == "-2s");
  CHECK(format_duration(std::chrono::milliseconds::min()).starts_with("-106751991167d"));
}

TEST_CASE("document: sizes") {
  const std::pair<const char*, std::uint64_t> rows[] = {
      {"4096", 4096},
      {"10B", 10},
      {"1kB", 1000},
      {"1KiB", 1024},
      {"64MiB", 64 << 20},
      {"64 mb", 64'000'000},
      {"1.5GiB", 1536ULL << 20},
      {"8GiB", 8ULL << 30},
  };
  for (const auto& [text, expected] : rows) {
    CHECK(parse_size(text).value_or(0) == expected);
    CHECK(parse_size(format_size(expected)).value_or(0) == expected);
  }
  for (const char* text : {"", "MiB", "-1", "64M", "1,024", "1MiB1KiB", "0.5", "9999TiB"})
    CHECK(!parse_size(text));
}

}  // namespace
}  // namespace freshgate::document
