// Finds equal payloads. The last user of one may be the store's thread, so the pool only watches them.
#include "core/runtime/payload_pool.hpp"

#include <algorithm>
#include <utility>

namespace freshgate::core {

SharedBytes PayloadPool::find(std::string_view bytes) const {
  for (const auto& watched : payloads_) {
    if (SharedBytes known = watched.lock();
        known && known->size() == bytes.size() && (known->data() == bytes.data() || *known == bytes)) {
      return known;
    }
  }
  return nullptr;
}

void PayloadPool::add(const SharedBytes& bytes) {
  std::erase_if(payloads_, [](const auto& watched) { return watched.expired(); });
  payloads_.emplace_back(bytes);
}

Payload PayloadPool::share(std::string_view bytes) {
  if (SharedBytes known = find(bytes)) return Payload(std::move(known));
  Payload payload{std::string(bytes)};
  if (payload.shared()) add(payload.shared());
  return payload;
}

void PayloadPool::share(Payload& payload) {
  if (!payload.shared()) return;
  if (SharedBytes known = find(payload)) {
    payload = Payload(std::move(known));
  } else {
    add(payload.shared());
  }
}

std::size_t PayloadPool::bytes() const {
  std::size_t total = 0;
  for (const auto& watched : payloads_) {
    if (const SharedBytes known = watched.lock()) total += known->size();
  }
  return total;
}

bool PayloadPool::has_room(std::size_t size) const {
  const std::size_t held = bytes();
  return held == 0 || held + size <= max_kept;
}

bool PayloadPool::may_keep(const Payload& payload) const {
  return !payload.shared() || payload.shared().use_count() > 1 ||
         bytes() <= std::max(max_kept, payload.size());
}

bool PayloadPool::may_load(const Payload& payload) const {
  return !payload.shared() || has_room(payload.size()) || find(payload) != nullptr;
}

}  // namespace freshgate::core
