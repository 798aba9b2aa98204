// Queues hashing and checking for the host.
#include "core/session/passwords.hpp"

namespace freshgate::core {
namespace {

// About as many as can be checked before a device gives up on its CONNACK.
constexpr std::size_t max_verifying = 64;

}  // namespace

void Passwords::hash_for(SessionId session) {
  to_hash_.push_back(session);
  start_next();
}

void Passwords::start_next() {
  while (!hashing_ && !to_hash_.empty()) {
    const SessionId session = to_hash_.front();
    to_hash_.pop_front();
    std::optional<std::string> password = sessions_.password_to_hash(session);
    if (!password) continue;
    hashing_ = {++last_job_, session, *password};
    host_.hash_password(last_job_, std::move(*password));
  }
}

void Passwords::on_hashed(JobId job, std::string hash) {
  if (!hashing_ || hashing_->job != job) return;
  sessions_.on_hashed(hashing_->session, hashing_->password, std::move(hash));
  hashing_.reset();
  start_next();
}

std::optional<JobId> Passwords::verify(std::string password, std::string hash,
                                       std::function<void(bool)> done) {
  if (verifying_.size() >= max_verifying) return std::nullopt;
  verifying_.emplace(++last_job_, std::move(done));
  host_.verify_password(last_job_, std::move(password), std::move(hash));
  return last_job_;
}

void Passwords::cancel(JobId job) {
  if (const auto found = verifying_.find(job); found != verifying_.end()) found->second = nullptr;
}

void Passwords::on_verified(JobId job, bool matches) {
  const auto node = verifying_.extract(job);
  if (node && node.mapped()) node.mapped()(matches);
}

}  // namespace freshgate::core
