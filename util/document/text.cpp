// Reads a file, decodes it and removes what strict JSON lacks.
#include "util/document/text.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include "util/document/reader.hpp"
#include "util/document/utf8.hpp"

namespace freshgate::document {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void fail_at(const std::string& file, std::string_view text, std::size_t offset,
                          const std::string& problem) {
  int line = 1;
  for (std::size_t i = 0; i < offset; ++i) line += ends_line(text, i) ? 1 : 0;
  throw Error({file, line}, problem);
}

// RapidJSON's own buffer adds to a null pointer, which UBSan reports.
struct TextSink {
  using Ch = char;
  void Put(char byte) { text += byte; }
  std::string text;
};

class Stripper {
 public:
  explicit Stripper(const Document& document) : document_(document), text_(document.text) {}

  std::string run() {
    char previous = '[';  // the last character outside comments and white space
    std::size_t comma = std::string::npos;
    while (skip_filler()) {
      const char current = text_[at_];
      if ((current == ']' || current == '}') && comma != std::string::npos) text_[comma] = ' ';
      const bool after_value = "[{,:"sv.find(previous) == std::string_view::npos;
      comma = current == ',' && after_value ? at_ : std::string::npos;
      previous = current;
      if (current == '"') {
        skip_string();
      } else {
        refuse_stray_character();
        ++at_;
      }
    }
    if (text_.find_first_not_of(" \t\r\n") == std::string::npos)
      throw Error({document_.file}, "the text is empty");
    return std::move(text_);
  }

 private:
  std::string_view rest() const { return std::string_view(text_).substr(at_); }

  [[noreturn]] void fail(const std::string& problem) const {
    fail_at(document_.file, document_.text, at_, problem);
  }

  void blank(std::size_t length) {
    length = std::min(length, rest().size());
    text_.replace(at_, length, length, ' ');
    at_ += length;
  }

  // False at the end of the text.
  bool skip_filler() {
    while (!rest().empty()) {
      if (" \t\r\n"sv.find(text_[at_]) != std::string_view::npos) {
        ++at_;
      } else if (rest().starts_with("\u00A0")) {  // what indentation becomes when copied from a web page
        blank(2);
      } else if (rest().starts_with("\uFEFF")) {  // left where files were joined
        blank(3);
      } else if (rest() == "\x1A") {  // the end-of-file mark that DOS tools still append
        blank(1);
      } else if (rest().starts_with("//") || rest().starts_with('#')) {
        blank(rest().find_first_of("\r\n"));
      } else if (rest().starts_with("/*")) {
        const std::size_t end = rest().find("*/", 2);
        if (end == std::string_view::npos) fail("this comment is never closed with */");
        blank(end + 2);
      } else {
        return true;
      }
    }
    return false;
  }

  void skip_string() {
    for (++at_; !rest().starts_with('"');) {
      if (rest().empty() || text_[at_] == '\n' || text_[at_] == '\r')
        fail("this string has no closing quote");
      const bool escaped = rest().starts_with("\\\"") || rest().starts_with("\\\\");
      const std::size_t length = escaped ? 2 : utf8_length(rest());
      if (length == 0) fail("this string is not UTF-8; save the file as UTF-8");
      at_ += length;
    }
    ++at_;
  }

  void refuse_stray_character() const {
    for (const std::string_view mark : {"'"sv, "\u201C"sv, "\u201D"sv, "\u201E"sv, "\u2018"sv, "\u2019"sv}) {
      if (rest().starts_with(mark)) fail("JSON needs straight double quotes (\"), not " + std::string(mark));
    }
  }

  const Document& document_;
  std::string text_;
  std::size_t at_ = 0;
};

}  // namespace

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const auto unreadable = [&] {
    return Error({path}, std::string("cannot read it: ") + std::strerror(errno));
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable();
  std::string bytes;
  char block[4096];
  while (const std::size_t count = std::fread(block, 1, sizeof block, file.get())) {
    bytes.append(block, count);
    if (bytes.size() > max_bytes) throw Error({path}, "the file is larger than " + format_size(max_bytes));
  }
  if (std::ferror(file.get()) != 0) throw unreadable();
  return bytes;
}

std::string to_utf8(std::string_view bytes, const std::string& file) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> units(memory);
  TextSink sink;
  const auto fail = [&](const std::string& problem) { fail_at(file, sink.text, sink.text.size(), problem); };
  while (units.Peek() != 0) {
    if (units.GetType() == rapidjson::kUTF8) {
      sink.Put(static_cast<char>(units.Take()));  // checked only in strings: a comment may hold any bytes
    } else if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(units,
                                                                                                  sink)) {
      fail("this text is damaged; save it as UTF-8");
    }
  }
  if (memory.Tell() < bytes.size()) fail("there is a NUL byte here; the file is damaged, or is not text");
  return std::move(sink.text);
}

std::string to_strict_json(const Document& document) {
  return Stripper(document).run();
}

bool ends_line(std::string_view text, std::size_t offset) {
  return text[offset] == '\n' || (text[offset] == '\r' && !text.substr(offset + 1).starts_with('\n'));
}

std::string child_path(const std::string& parent_path, Type parent_type, const Value& child,
                       std::size_t index) {
  if (parent_type == Type::array) return parent_path + "[" + std::to_string(index) + "]";
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$-";
  const std::string& key = child.key;
  if (key.empty() || key.size() > 60 || key.find_first_not_of(plain) != std::string::npos) {
    return parent_path + "[" + quote(key) + "]";
  }
  return parent_path.empty() ? key : parent_path + "." + key;
}

}  // namespace freshgate::document
