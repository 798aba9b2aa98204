// A search as people type it: words in any case and order, with any spaces around them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace freshgate::admin {

class Search {
 public:
  // Throws Refusal if it is too long.
  explicit Search(std::string_view text);

  bool is_empty() const { return words_.empty(); }
  // Whether each word is part of the topic or of a name, or is an MQTT filter for the start of the topic.
  bool finds(std::initializer_list<std::string_view> names, std::string_view topic = {}) const;

 private:
  struct Word {
    std::string text;
    std::string filter;  // empty unless it has wildcards
  };

  std::vector<Word> words_;
};

}  // namespace freshgate::admin
