// Owns the connections that have not been let in yet.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>

#include "core/gateway/handshake.hpp"

namespace freshgate::core {

class PendingLogins final : Handshake::Owner {
 public:
  PendingLogins(SessionServices& services, SessionTable& sessions, Eviction& eviction,
                const Upstreams& upstreams);

  Connection& admit(Transport& transport, ClientInfo client);
  void stop();

 private:
  void remove(Handshake& handshake) override;
  bool adopt_orphan(Handshake& handshake) override;
  void cancel_orphans(std::string_view client_id) override;

  LoginFailures failures_;
  HandshakeServices services_;
  std::uint64_t last_serial_ = 0;
  std::map<std::uint64_t, std::unique_ptr<Handshake>> handshakes_;
  std::map<std::uint64_t, Handshake*> orphans_;
};

}  // namespace freshgate::core
