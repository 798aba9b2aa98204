// Slow password hashes, which the host computes off the loop.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/runtime/host.hpp"

namespace freshgate::core {

class Passwords {
 public:
  // By id, since a session may be gone by the time that its turn comes.
  class Sessions {
   public:
    virtual std::optional<std::string> password_to_hash(SessionId session) = 0;
    virtual void on_hashed(SessionId session, std::string_view password, std::string hash) = 0;

   protected:
    ~Sessions() = default;
  };

  Passwords(Host& host, Sessions& sessions) : host_(host), sessions_(sessions) {}

  // One at a time, so that a fleet that reconnects takes one core at most.
  void hash_for(SessionId session);
  void on_hashed(JobId job, std::string hash);
  bool hashing() const { return hashing_.has_value(); }

  // Nothing is started, and nothing returned, if too many are waiting.
  std::optional<JobId> verify(std::string password, std::string hash, std::function<void(bool)> done);
  // It still counts as waiting until the host has finished it.
  void cancel(JobId job);
  void on_verified(JobId job, bool matches);

 private:
  struct Hashing {
    JobId job;
    SessionId session;
    std::string password;
  };

  void start_next();

  Host& host_;
  Sessions& sessions_;
  JobId last_job_ = 0;
  std::deque<SessionId> to_hash_;  // each session at most once
  std::optional<Hashing> hashing_;
  std::map<JobId, std::function<void(bool)>> verifying_;
};

}  // namespace freshgate::core
