// A trie of the phrases, with links that say where to go on after a mismatch.
#include "policy/phrase_index.hpp"

namespace freshgate::policy {

PhraseIndex::PhraseIndex(const std::vector<std::string_view>& phrases, bool ignore_case)
    : ignore_case_(ignore_case) {
  for (const std::string_view phrase : phrases) add(phrase);
  link_suffixes();
}

PhraseIndex::PhraseId PhraseIndex::id_of(std::string_view phrase) const {
  PhraseId node = 0;
  for (const char letter : phrase) node = child(node, folded(letter));
  return node;
}

void PhraseIndex::search(std::string_view text, Found& found) const {
  PhraseId node = 0;
  for (const char letter : text) {
    node = advance(node, folded(letter));
    // The shorter phrases that end here were noted together with any that is known already.
    PhraseId phrase = nodes_[node].phrase;
    while (phrase != 0 && found.insert(phrase).second) phrase = nodes_[nodes_[phrase].suffix].phrase;
  }
}

unsigned char PhraseIndex::folded(char letter) const {
  return static_cast<unsigned char>(ignore_case_ && letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter);
}

PhraseIndex::PhraseId PhraseIndex::child(PhraseId parent, unsigned char byte) const {
  if (parent == 0) return root_children_[byte];
  PhraseId node = nodes_[parent].first_child;
  while (node != 0 && nodes_[node].byte != byte) node = nodes_[node].next_sibling;
  return node;
}

PhraseIndex::PhraseId PhraseIndex::advance(PhraseId node, unsigned char byte) const {
  for (;; node = nodes_[node].suffix) {
    const PhraseId next = child(node, byte);
    if (next != 0 || node == 0) return next;
  }
}

void PhraseIndex::add(std::string_view phrase) {
  PhraseId node = 0;
  for (const char letter : phrase) {
    const unsigned char byte = folded(letter);
    PhraseId next = child(node, byte);
    if (next == 0) {
      next = static_cast<PhraseId>(nodes_.size());
      nodes_.push_back({.next_sibling = nodes_[node].first_child, .byte = byte});
      nodes_[node].first_child = next;
      if (node == 0) root_children_[byte] = next;
    }
    node = next;
  }
  nodes_[node].phrase = node;
}

// Breadth first, because a suffix is nearer to the root.
void PhraseIndex::link_suffixes() {
  std::vector<PhraseId> queue{0};
  for (std::size_t at = 0; at < queue.size(); ++at) {
    const PhraseId parent = queue[at];
    for (PhraseId id = nodes_[parent].first_child; id != 0; id = nodes_[id].next_sibling) {
      Node& node = nodes_[id];
      if (parent != 0) node.suffix = advance(nodes_[parent].suffix, node.byte);
      if (node.phrase == 0) node.phrase = nodes_[node.suffix].phrase;
      queue.push_back(id);
    }
  }
}

}  // namespace freshgate::policy
