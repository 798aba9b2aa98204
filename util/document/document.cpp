// Builds the tree from nlohmann/json's SAX events. Its own tree knows no lines, and respells numbers.
#include "util/document/document.hpp"

#include <map>

#include <nlohmann/json.hpp>

#include "util/document/reader.hpp"
#include "util/document/text.hpp"

namespace freshgate::document {
namespace {

// The parser's events carry no position, so its input iterator reports how far it has read.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  Cursor& operator++() {
    ++at;
    ++*bytes_read;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }

  const char* at;
  std::size_t* bytes_read;
};

// The unquoted word in which the parser stopped. It may have read the character after it.
std::string_view word_before(std::string_view text, std::size_t offset) {
  constexpr std::string_view delimiters = " \t\r\n,:[]{}\"";
  const std::size_t inside = text.substr(0, offset).find_last_not_of(delimiters);
  const std::size_t start = text.find_last_of(delimiters, inside) + 1;  // 0 if there is none
  return text.substr(start, text.find_first_of(delimiters, start) - start);
}

// The library's sentence, without its error number, its position, or a quotation of unbounded length.
std::string plain_words(std::string_view message, std::string_view word) {
  if (message.find("number overflow") != std::string_view::npos) return "this number is too large";
  const std::size_t dash = message.find(" - ");
  if (dash != std::string_view::npos) message.remove_prefix(dash + 3);
  if (message.starts_with("invalid literal")) {
    if (word.starts_with("```")) return "not valid JSON: remove the ``` lines of the Markdown block";
    return "not valid JSON: " + quote(word) +
           " is not a number, true, false or null; keys and text need double quotes";
  }
  if (message.starts_with("unexpected end of input")) return "the text ends too early; a ] or } is missing";
  if (message.ends_with("expected end of input")) return "there is more text after the end of the JSON";
  const bool between_values = message.ends_with("expected '}'") || message.ends_with("expected ']'");
  const std::string words(message.substr(0, message.find("; last read")));
  return "not valid JSON: " + words + (between_values ? " or a comma" : "");
}

class TreeBuilder {
 public:
  explicit TreeBuilder(Document& document) : document_(document) {}

  void build() {
    const std::string strict = to_strict_json(document_);
    nlohmann::json::sax_parse(Cursor{strict.data(), &bytes_read_},
                              Cursor{strict.data() + strict.size(), &bytes_read_}, this);
  }

  bool null() { return scalar(Type::null, "null"); }
  bool boolean(bool flag) { return scalar(Type::boolean, flag ? "true" : "false"); }
  bool number_integer(std::int64_t number) { return scalar(Type::number, std::to_string(number)); }
  bool number_unsigned(std::uint64_t number) { return scalar(Type::number, std::to_string(number)); }
  bool number_float(double /*number*/, const std::string& written) { return scalar(Type::number, written); }
  bool string(const std::string& text) { return scalar(Type::string, text); }
  static bool binary(const nlohmann::json::binary_t& /*never_in_text*/) { return false; }
  bool start_object(std::size_t /*unknown*/) { return open(Type::object); }
  bool start_array(std::size_t /*unknown*/) { return open(Type::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    const auto [first, is_new] = open_.back().key_lines.emplace(name, line());
    if (!is_new) {
      fail("the key " + quote(name) + " is repeated; it is also on line " + std::to_string(first->second));
    }
    Value& member = open_.back().value->children.emplace_back();
    member.key = name;
    member.key_line = line();
    return true;
  }

  bool parse_error(std::size_t /*offset*/, const std::string& /*token*/, const std::exception& error) {
    fail(plain_words(error.what(), word_before(document_.text, bytes_read_)));
  }

 private:
  struct Container {
    Value* value;
    std::map<std::string, int> key_lines;
  };

  // The last byte read is left out: after a number it is one of lookahead, and may be a line's end.
  int line() {
    for (; counted_ + 1 < bytes_read_; ++counted_) line_ += ends_line(document_.text, counted_) ? 1 : 0;
    return line_;
  }

  [[noreturn]] void fail(const std::string& problem) {
    std::string path;
    for (std::size_t depth = 1; depth < open_.size(); ++depth) {
      const Value& parent = *open_[depth - 1].value;
      path = child_path(path, parent.type, *open_[depth].value, parent.children.size() - 1);
    }
    throw Error({document_.file, line(), path}, problem);
  }

  Value& add(Type type) {
    if (++values_ > max_values) fail("there are more than " + std::to_string(max_values) + " values");
    Value* value = &document_.root;
    if (!open_.empty()) {
      Value& parent = *open_.back().value;
      value = parent.type == Type::array ? &parent.children.emplace_back() : &parent.children.back();
    }
    value->type = type;
    value->line = line();
    return *value;
  }

  bool scalar(Type type, std::string text) {
    add(type).text = std::move(text);
    return true;
  }

  bool open(Type type) {
    if (open_.size() == max_depth) fail("nested more than " + std::to_string(max_depth) + " levels deep");
    Value& value = add(type);
    value.begin = static_cast<std::uint32_t>(bytes_read_ - 1);
    open_.push_back({&value, {}});
    return true;
  }

  bool close() {
    open_.back().value->end = static_cast<std::uint32_t>(bytes_read_);
    open_.pop_back();
    return true;
  }

  Document& document_;
  std::vector<Container> open_;
  std::size_t bytes_read_ = 0;
  std::size_t counted_ = 0;
  std::size_t values_ = 0;
  int line_ = 1;
};

}  // namespace

Document parse(std::string_view bytes, std::string file) {
  if (bytes.size() > max_document_bytes) {
    throw Error({std::move(file)}, "the text is larger than " + format_size(max_document_bytes));
  }
  Document document{.file = std::move(file)};
  document.text = to_utf8(bytes, document.file);
  TreeBuilder(document).build();
  return document;
}

Document parse_file(const std::string& path) {
  return parse(read_file(path), path);
}

}  // namespace freshgate::document
