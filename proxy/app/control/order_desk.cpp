// An order is on the disk before anything is done about it, and its result before anybody is told. So no
// crash lets one that has been answered be taken again.
#include "proxy/app/control/order_desk.hpp"

#include <algorithm>
#include <utility>

#include "core/gateway/gateway.hpp"
#include "proxy/app/control/carry_out.hpp"
#include "proxy/config/control.hpp"
#include "proxy/log/log.hpp"

namespace freshgate::app {
namespace {

using namespace std::chrono_literals;
using orders::Answer;
using orders::Kind;
using orders::Result;

constexpr std::size_t max_waiting_orders = 16;
// A status can replace the one before it unsent, so it repeats the latest answers for a while.
constexpr std::size_t max_recent_answers = 6;
constexpr net::Millis recent_answers_last = 1min;

void log_answer(log::Level level, std::string_view message, const Answer& answer) {
  log::write(level, message,
             log::Fields{{"order", answer.id},
                         {"kind", answer.kind ? std::optional(name_of(*answer.kind)) : std::nullopt},
                         {"key", answer.key},
                         {"result", name_of(answer.result)},
                         {"detail", answer.detail}});
}

}  // namespace

OrderDesk::OrderDesk(admin::Context& context, std::function<void(News)> announce)
    : context_(context),
      announce_(std::move(announce)),
      file_(context.loop, context.backend.loaded().config.state_dir,
            context.backend.gateway().was_restored()) {
  // Where the kernel does not name its boots, a mark must not outlast the process.
  if (boot_id_.empty()) boot_id_ = new_secret();
  for (const Answer& answer : file_.ledger().taken(Kind::cancel)) {
    if (answer.result == Result::begun)
      file_.change().finish(Kind::cancel, answer.id, Result::failed, "the gateway stopped meanwhile");
  }
}

orders::Moment OrderDesk::now() {
  const core::Clocks clocks = context_.backend.clocks();
  return {boot_id_, clocks.since_boot, clocks.wall.time_since_epoch(),
          clocks.synchronised || context_.backend.loaded().config.clock == config::ClockMode::assume_correct};
}

void OrderDesk::receive(std::string_view bytes, bool may_be_repeat) {
  const config::Loaded& loaded = context_.backend.loaded();
  const orders::Moment moment = now();
  auto [answer, order] =
      file_.ledger().judge(bytes, config::control_of(loaded.config)->topic, loaded.trusted_keys, moment);
  if ((order || answer.result == Result::replayed) && is_under_way(answer.id)) return;
  if (order && jobs_.size() == max_waiting_orders) {
    order.reset();
    answer.result = Result::busy;
    answer.detail = "too many orders are waiting";
  }
  // After a boot the uplink is often there a moment before the time is.
  if (answer.result == Result::unknown_age && answer.kind == Kind::policy && !moment.clock_trusted) {
    awaiting_clock_ = bytes;
    clock_check_.start(2s);
  }
  if (!order) return refuse(answer, may_be_repeat);
  file_.change().begin(*order, answer);
  jobs_.push_back({answer.id, std::move(*order)});
  if (jobs_.size() == 1) next_job_.start(0ms);
}

void OrderDesk::refuse(const Answer& answer, bool may_be_repeat) {
  // The broker brings the retained order again on every connection, but never an earlier one by itself.
  const bool is_expected =
      answer.result == Result::replayed &&
      (answer.kind == Kind::cancel || file_.ledger().taken(Kind::policy).back().id == answer.id);
  if (may_be_repeat && (is_expected || file_.ledger().has_refused(answer))) return;
  log_answer(log::Level::warn, "order refused", answer);
  file_.change().refuse(answer);
  file_.save_sparingly();
  note(answer, News::refusal);
}

void OrderDesk::await_clock() {
  if (!now().clock_trusted) return clock_check_.start(2s);
  receive(std::exchange(awaiting_clock_, {}), true);
}

void OrderDesk::start_next() {
  file_.save([this](const std::string& error) {
    error.empty() ? carry_out_first() : finish_first(Result::not_recorded, error);
  });
}

void OrderDesk::carry_out_first() {
  const orders::Order& order = jobs_.front().order;
  if (order.kind == Kind::policy && context_.changing_policy) return api_busy_.start(100ms);
  carry_out(context_, order,
            [this](Result result, const std::string& detail) { finish_first(result, detail); });
}

void OrderDesk::finish_first(Result result, const std::string& detail) {
  file_.change().finish(jobs_.front().order.kind, jobs_.front().id, result, detail);
  file_.save([this, result, detail](const std::string& error) {
    if (!error.empty() && result != Result::not_recorded) {
      file_.change().finish(jobs_.front().order.kind, jobs_.front().id, result,
                            detail + "; this answer could not be saved: " + error);
    }
    tell_first();
  });
}

void OrderDesk::tell_first() {
  const Job job = std::move(jobs_.front());
  jobs_.pop_front();
  if (!jobs_.empty()) next_job_.start(0ms);
  const Answer& answer = *std::ranges::find(file_.ledger().taken(job.order.kind), job.id, &Answer::id);
  answer.result == Result::done || answer.result == Result::not_found
      ? log_answer(log::Level::info, "order carried out", answer)
      : log_answer(log::Level::warn, "order failed", answer);
  note(answer, News::urgent);
}

bool OrderDesk::is_under_way(const std::string& id) const {
  return std::ranges::count(jobs_, id, &Job::id) > 0;
}

// The ledger has a result before the disk has.
util::Json OrderDesk::last_taken(Kind kind) const {
  const std::deque<Answer>& taken = file_.ledger().taken(kind);
  if (taken.empty()) return {};
  Answer answer = taken.back();
  if (is_under_way(answer.id)) {
    answer.result = Result::begun;
    answer.detail.clear();
  }
  return answer.json();
}

void OrderDesk::note(const Answer& answer, News news) {
  if (recent_.size() == max_recent_answers) recent_.pop_front();
  recent_.push_back({context_.loop.now(), answer});
  announce_(news);
}

util::Json OrderDesk::json() {
  const orders::Ledger& ledger = file_.ledger();
  util::Json json{
      {"mark", ledger.mark(now())},
      {"max_bytes", context_.backend.loaded().config.limits.max_packet_size},
      {"refused", ledger.refused_total()},
      {"last_policy", last_taken(Kind::policy)},
      {"last_cancel", last_taken(Kind::cancel)},
      {"last_refusal", ledger.refusals().empty() ? util::Json() : ledger.refusals().back().json()}};
  std::erase_if(recent_, [this](const Recent& recent) {
    return context_.loop.now() - recent.at > recent_answers_last;
  });
  for (const Recent& recent : recent_) {
    util::Json answer = recent.answer.json();
    if (std::find(json.begin(), json.end(), answer) == json.end())
      json["recent"].push_back(std::move(answer));
  }
  return json;
}

}  // namespace freshgate::app
