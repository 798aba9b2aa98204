// Owns every session that the gateway knows.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/session/session.hpp"

namespace freshgate::core {

class SessionTable final : public UpstreamHealth::Sessions,
                           public Passwords::Sessions,
                           public SpoolHandover::Heirs {
 public:
  using Name = std::tuple<std::string_view, std::string_view, SessionId>;  // after client id and upstream
  using ByName = std::map<Name, std::unique_ptr<Session>>;

  explicit SessionTable(SessionServices& services) : services_(services) {}

  Session* find(SessionId id) const;
  // The one that a login gets.
  Session* find(std::string_view client_id, std::string_view upstream, const Identity& identity) const;
  std::vector<Session*> named(std::string_view client_id, std::string_view upstream) const;
  bool has_namesakes(const Session& session) const;
  const ByName& all() const { return by_name_; }

  Session& add(UpstreamHealth& upstream, const SessionRecord& record);
  Session& begin(UpstreamHealth& upstream, const std::string& client_id, const Identity& identity,
                 Standing standing);
  void remove(Session& session);
  void touch_all();

  void check_invariants() const;

 private:
  bool take_turn(SessionId id) override;
  void on_probed(SessionId id, bool broker_was_down) override;
  std::optional<std::string> password_to_hash(SessionId id) override;
  void on_hashed(SessionId id, std::string_view password, std::string hash) override;
  void ping_one(const UpstreamHealth& upstream, std::size_t url) override;
  std::optional<SessionId> give_up_hold(const UpstreamHealth& upstream, std::size_t url,
                                        std::string_view client_id) override;
  bool has_connection(SessionId id) const override;
  bool resume_hold(SessionId id) override;
  MessageQueue& spool_of_heir(SessionId owner, SessionId heir) override;

  SessionServices& services_;
  ByName by_name_;
  std::unordered_map<SessionId, Session*> by_id_;
};

}  // namespace freshgate::core
