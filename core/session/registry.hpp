// Owns every session that the gateway knows.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "core/session/context.hpp"

namespace freshgate::core {

class Session;

class Registry {
 public:
  using Name = std::pair<std::string_view, std::string_view>;  // client id and upstream, viewing the record
  using Sessions = std::map<Name, std::unique_ptr<Session>>;

  explicit Registry(Context& context);
  ~Registry();

  Session* find(SessionId id) const;
  Session* find(std::string_view client_id, std::string_view upstream) const;
  const Sessions& all() const { return by_name_; }

  Session& add(Upstream& upstream, SessionRecord record);
  void remove(Session& session);
  // At limits.max_devices, a new device needs an absent one with nothing stored to make way.
  bool has_room() const;
  bool make_room();

 private:
  Session* most_dispensable() const;

  Context& context_;
  Sessions by_name_;
  std::unordered_map<SessionId, Session*> by_id_;
};

}  // namespace freshgate::core
