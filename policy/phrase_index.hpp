// Finds which of many phrases a text contains, in one pass however many there are (Aho and Corasick, 1975).
#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <set>
#include <string_view>
#include <vector>

namespace freshgate::policy {

class PhraseIndex {
 public:
  using PhraseId = std::uint32_t;
  using Found = std::pmr::set<PhraseId>;

  PhraseIndex() = default;
  // No phrase is empty. Only ASCII letters have a case.
  PhraseIndex(const std::vector<std::string_view>& phrases, bool ignore_case);

  // Of a phrase that was given.
  PhraseId id_of(std::string_view phrase) const;
  void search(std::string_view text, Found& found) const;

 private:
  // A node stands for the start of a phrase. The root is nobody's child, so 0 also means none.
  struct Node {
    PhraseId first_child = 0;
    PhraseId next_sibling = 0;
    PhraseId suffix = 0;  // the longest proper suffix that is a node too
    PhraseId phrase = 0;  // the longest phrase with which this ends
    unsigned char byte = 0;
  };

  unsigned char folded(char letter) const;
  PhraseId child(PhraseId parent, unsigned char byte) const;
  PhraseId advance(PhraseId node, unsigned char byte) const;
  void add(std::string_view phrase);
  void link_suffixes();

  bool ignore_case_ = false;
  std::vector<Node> nodes_ = std::vector<Node>(1);
  std::array<PhraseId, 256> root_children_{};  // where a search spends most of its time
};

}  // namespace freshgate::policy
