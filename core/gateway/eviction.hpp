// Who makes way at limits.max_devices, or when logins and subscriptions have used up their part of the store.
// A device that is here comes before those that are away.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <variant>

#include "core/gateway/session_table.hpp"

namespace freshgate::core {

class Eviction {
 public:
  Eviction(SessionServices& services, SessionTable& sessions) : services_(services), sessions_(sessions) {}

  bool has_place() const;
  // For a login that has been accepted: its session, which may be new, or which limit leaves no room for it.
  std::variant<Session*, std::string_view> session_for(const Login& login, UpstreamHealth& upstream);
  // Returns whether there is room now.
  bool make_room(std::uint64_t bytes, SessionId asker);

  // A limit has lately cost a device its session or its login.
  bool is_crowded() const;
  void note_refusal() { crowded_at_ = services_.links.clock.now(); }
  void note_relief() { crowded_at_ = long_ago; }

 private:
  bool is_full() const;
  bool make_place();
  template <class Test>
  Session* first_to_go(Test helps) const;
  void evict(Session& session, std::string_view why);

  SessionServices& services_;
  SessionTable& sessions_;
  Instant crowded_at_ = long_ago;
};

}  // namespace freshgate::core
