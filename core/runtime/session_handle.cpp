// Folds a session's many requests into one write and one wake-up for each batch.
#include "core/runtime/session_handle.hpp"

namespace freshgate::core {

void SessionHandle::await_commit() {
  if (!std::exchange(awaiting_commit_, true)) writes_.wake_later(id_);
}

void SessionHandle::on_committed() {
  awaiting_commit_ = false;
  touch();
}

Ticket SessionHandle::save() {
  if (std::exchange(record_, Record::in_next_batch) != Record::in_next_batch)
    save_ticket_ = writes_.save(id_);
  writes_.press();  // the record may have joined the batch at leisure
  return save_ticket_;
}

void SessionHandle::save_lazily() {
  if (record_ == Record::current) record_ = Record::outdated;
}

void SessionHandle::on_record_read() {
  record_ = Record::current;
  on_disk_ = true;
}

void SessionHandle::erase_record() {
  if (on_disk_) writes_.end(id_);
}

void SessionHandle::note_stored(Ticket ticket) {
  if (stored_ticket_ == 0 || !writes_.committed(stored_ticket_)) stored_ticket_ = ticket;
  if (record_ == Record::outdated) save();
}

bool SessionHandle::poll_stored() {
  if (stored_ticket_ == 0) return false;
  if (!writes_.committed(stored_ticket_)) {
    await_commit();
    return false;
  }
  stored_ticket_ = 0;
  return true;
}

}  // namespace freshgate::core
