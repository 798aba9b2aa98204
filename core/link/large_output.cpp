// Copies a packet into its transport's buffer as that drains.
#include "core/link/large_output.hpp"

#include <utility>

namespace freshgate::core {
namespace {

constexpr std::size_t piece_size = 16U << 10U;
constexpr std::size_t max_behind = 256U << 10U;

}  // namespace

LargeOutput::LargeOutput(Transport& inner, std::string head, Payload payload)
    : inner_(inner),
      head_(std::move(head)),
      payload_(std::move(payload)),
      unsent_(head_.size() + payload_.size()) {}

std::string& LargeOutput::output() {
  // The transport has its own bound for a peer that asks much and reads nothing.
  if (behind_.size() > max_behind) pass_on(true);
  return unsent_ == 0 ? inner_.output() : behind_;
}

bool LargeOutput::pass_on(bool everything) {
  while (unsent_ > 0 && (everything || !inner_.congested())) {
    const std::string_view payload = payload_;
    const std::string_view rest =
        unsent_ > payload.size() ? std::string_view(head_).substr(head_.size() + payload.size() - unsent_)
                                 : payload.substr(payload.size() - unsent_);
    const std::string_view piece = rest.substr(0, piece_size);
    inner_.output().append(piece);
    unsent_ -= piece.size();
  }
  if (unsent_ > 0) return false;
  if (!behind_.empty()) inner_.output().append(std::exchange(behind_, {}));
  if (std::exchange(shuts_down_, false)) inner_.shut_down();
  return true;
}

}  // namespace freshgate::core
