// The HTTP side of the program: health, metrics, the API and the dashboard.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/model/time.hpp"
#include "proxy/admin/drop_counts.hpp"
#include "proxy/config/load.hpp"
#include "proxy/net/loop.hpp"
#include "proxy/net/stream.hpp"
#include "proxy/net/tls.hpp"

namespace freshgate::core {
class Gateway;
struct DataUse;
}  // namespace freshgate::core
namespace freshgate::store {
class Store;
}
namespace freshgate::traffic {
class Census;
}

namespace freshgate::admin {

struct Context;

struct ReloadResult {
  std::string error;  // empty if the new configuration is in force
  std::vector<std::string> warnings;
};

struct ConnectionCounts {
  std::size_t open = 0;       // from devices, logged in or not
  std::uint64_t refused = 0;  // turned away at a limit since the start
};

// The running proxy, as the server needs it. Everything is called on the loop, never from within the gateway.
class Backend {
 public:
  // The server calls on_time() and its commands, so look for a batch and a deadline at the end of the turn.
  virtual core::Gateway& gateway() = 0;
  virtual core::Clocks clocks() = 0;
  virtual store::Store& store() = 0;
  virtual const config::Loaded& loaded() const = 0;
  virtual const DropCounts& drop_counts() const = 0;
  virtual const traffic::Census& census() const = 0;
  // With the ports that they really have.
  virtual const std::vector<config::Url>& listener_urls() const = 0;
  virtual ConnectionCounts connections() const = 0;
  // For a connection that is no device's.
  virtual net::ConnectOptions way_to_broker(std::size_t upstream, std::size_t url) const = 0;
  virtual core::DataUse data_use(std::size_t upstream) = 0;
  virtual bool stopping() const = 0;
  // `done` runs on the loop once all that the gateway has changed so far is on disk, or the disk is stuck.
  virtual void after_commit(std::function<void(bool is_written)> done) = 0;
  // Does what SIGHUP does, with the files as they are no earlier than this call. `done` runs once, on the
  // loop, now or later; it is harmless after the server is gone.
  virtual void reload(std::function<void(const ReloadResult&)> done) = 0;

 protected:
  ~Backend() = default;
};

class Server {
 public:
  // `state_dir` must exist and be this process's own. `tls` is null without admin.tls. Throws
  // std::runtime_error with a sentence, as for a busy port. The backend is not called before the loop runs.
  Server(net::Loop& loop, Backend& backend, const config::Admin& settings, net::TlsContextPtr tls,
         const std::string& state_dir);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // Takes the new certificate and host names, and cannot fail. The address stays.
  void reconfigure(const config::Admin& settings, net::TlsContextPtr tls);
  // Its note_reload() must hear of every reload.
  std::shared_ptr<Context> context() const;

  // Where a client on this machine reaches it, such as "http://127.0.0.1:8383".
  std::string url() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace freshgate::admin
