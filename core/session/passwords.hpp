// Slow password hashes, which the host computes off the loop.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/session/context.hpp"

namespace freshgate::core {

class Passwords {
 public:
  explicit Passwords(Context& context) : context_(context) {}

  // Session::on_hashed follows. One at a time, so that a fleet that reconnects takes one core at most.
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

  Context& context_;
  JobId last_job_ = 0;
  std::deque<SessionId> to_hash_;  // each session at most once
  std::optional<Hashing> hashing_;
  std::map<JobId, std::function<void(bool)>> verifying_;
};

// Takes the same time wherever they differ.
bool same_secret(std::string_view offered, std::string_view known);

}  // namespace freshgate::core
