// Fills and hands over batches.
#include "core/runtime/write_batch.hpp"

namespace freshgate::core {

Ticket WriteBatch::wrote(std::size_t bytes) {
  bytes_ += bytes;
  pressing_ = true;
  return last_write_ = open_;
}

Ticket WriteBatch::put(Message message) {
  message.set_correction(Duration{0});
  message_bytes_ += message.size();
  return wrote(static_cast<std::size_t>(batch_.messages.emplace_back(std::move(message)).size()) +
               sizeof(Message));
}

Ticket WriteBatch::update(const Message& message) {
  batch_.progress.push_back({message.key, message.progress});
  return wrote(sizeof(ProgressChange));
}

Ticket WriteBatch::update_before_sending(const Message& message) {
  about_to_send_.push_back(message.key);
  return update(message);
}

Ticket WriteBatch::unsend(const MessageKey& key) {
  batch_.unsent.push_back(key);
  return wrote(sizeof(key));
}

Ticket WriteBatch::erase(const MessageKey& key) {
  batch_.erased.push_back(key);
  return wrote(sizeof(key));
}

Ticket WriteBatch::note(const ExchangeChange& change) {
  batch_.exchanges.push_back(change);
  return wrote(sizeof(change));
}

Ticket WriteBatch::note(const SeenId& id) {
  batch_.ids.push_back(id);
  return wrote(sizeof(id));
}

Ticket WriteBatch::note(StateValue value) {
  return wrote(batch_.state_values.emplace_back(std::move(value)).payload.size() + sizeof(StateValue));
}

Ticket WriteBatch::note(Drop drop) {
  const Drop& kept = batch_.drops.emplace_back(std::move(drop));
  return wrote(kept.device.size() + kept.topic.size() + kept.id.size() + kept.detail.size() + sizeof(Drop));
}

Ticket WriteBatch::save(SessionId session) {
  to_save_.push_back(session);
  return wrote(0);
}

Ticket WriteBatch::end(SessionId session) {
  batch_.ended.push_back(session);
  return wrote(sizeof(session));
}

void WriteBatch::ask(Query query) {
  // A replaced message is smaller than the quota it frees, and there is one for each message put.
  if (query.kind != Query::Kind::replaced) ++reads_;
  batch_.queries.push_back(std::move(query));
}

WriteBatch::Taken WriteBatch::take() {
  ++open_;
  bytes_ = message_bytes_ = 0;
  reads_ = 0;
  pressing_ = false;
  return {std::exchange(batch_, {}), std::exchange(to_save_, {}), std::exchange(about_to_send_, {}),
          std::exchange(about_to_acknowledge_, {})};
}

std::vector<SessionId> WriteBatch::commit() {
  ++committed_;
  return std::exchange(waiters_, {});
}

}  // namespace freshgate::core
