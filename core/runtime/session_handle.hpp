// What the parts of a session may ask of it: its name, a line in the log, a write of its record, another
// step. None of this calls into the session, so a part can be tested without one.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/runtime/host.hpp"
#include "core/runtime/scheduler.hpp"
#include "core/runtime/settings.hpp"
#include "core/runtime/write_batch.hpp"

namespace freshgate::core {

class SessionHandle {
 public:
  SessionHandle(Host& host, Scheduler& scheduler, WriteBatch& writes, Actor& session, SessionId id,
                const UpstreamSettings& upstream, std::string client_id)
      : host_(host),
        scheduler_(scheduler),
        writes_(writes),
        session_(session),
        upstream_(upstream),
        id_(id),
        client_id_(std::move(client_id)) {}

  SessionId id() const { return id_; }
  const std::string& client_id() const { return client_id_; }
  const UpstreamSettings& upstream() const { return upstream_; }
  void report(Severity severity, std::string_view message, std::string_view detail = {}) const {
    host_.report({severity, message, upstream_.name, client_id_, detail});
  }
  void report_arrival(const Message& message, const policy::Verdict& verdict) const {
    host_.report_arrival(client_id_, message, verdict);
  }

  // The session takes a step before this event is over, or after the next commit.
  void touch() { scheduler_.touch(session_); }
  void await_commit();
  void on_committed();

  // The record is read when the batch is taken, so many changes cost one write.
  Ticket save();
  // Not worth a commit of its own, but it goes along with the next message that is stored.
  void save_lazily();
  void on_record_read();
  // The session is gone.
  void erase_record();

  void note_stored(Ticket ticket);
  // True once for each commit that has stored some of its messages.
  bool poll_stored();

 private:
  enum class Record : std::uint8_t { current, outdated, in_next_batch };

  Host& host_;
  Scheduler& scheduler_;
  WriteBatch& writes_;
  Actor& session_;
  const UpstreamSettings& upstream_;
  SessionId id_;
  std::string client_id_;
  Ticket save_ticket_ = 0;
  Ticket stored_ticket_ = 0;
  Record record_ = Record::outdated;
  bool on_disk_ = false;
  bool awaiting_commit_ = false;
};

}  // namespace freshgate::core
