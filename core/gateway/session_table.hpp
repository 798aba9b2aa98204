// Owns every session that the gateway knows.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "core/session/session.hpp"

namespace freshgate::core {

class SessionTable final : public UpstreamHealth::Sessions, public Passwords::Sessions {
 public:
  using Name = std::pair<std::string_view, std::string_view>;  // client id and upstream
  using ByName = std::map<Name, std::unique_ptr<Session>>;

  explicit SessionTable(SessionServices& services) : services_(services) {}

  Session* find(SessionId id) const;
  Session* find(std::string_view client_id, std::string_view upstream) const;
  const ByName& all() const { return by_name_; }

  Session& add(UpstreamHealth& upstream, const SessionRecord& record);
  void remove(Session& session);
  // At limits.max_devices, a new device needs an absent one with nothing stored to make way.
  bool has_room() const;
  bool make_room();
  void touch_all();

  void check_invariants() const;

 private:
  bool take_turn(SessionId id) override;
  void on_probed(SessionId id, bool broker_was_down) override;
  std::optional<std::string> password_to_hash(SessionId id) override;
  void on_hashed(SessionId id, std::string_view password, std::string hash) override;
  Session* most_dispensable() const;

  SessionServices& services_;
  ByName by_name_;
  std::unordered_map<SessionId, Session*> by_id_;
};

}  // namespace freshgate::core
