// Samples the counters for the chart, and takes slow work off the loop.
#include "proxy/admin/context.hpp"

#include "core/gateway/gateway.hpp"
#include "proxy/store/store.hpp"

namespace freshgate::admin {
namespace {

constexpr std::string_view too_busy = "too many requests are waiting; try again in a moment";

}  // namespace

Activity::Activity(net::Loop& loop, Backend& backend)
    : backend_(backend), timer_(loop, [this] { sample(); }) {
  timer_.start(step);
}

Activity::Counts Activity::totals() const {
  const auto delivered = backend_.gateway().status().counters.delivered;
  return {delivered[0] + delivered[1], backend_.drop_counts().dropped(), backend_.drop_counts().observed()};
}

void Activity::sample() {
  if (starts_.size() == max_steps) starts_.pop_front();
  starts_.push_back(totals());
  timer_.start(step);
}

std::vector<Activity::Counts> Activity::steps() const {
  std::vector<Counts> steps;
  for (std::size_t i = 0; i < starts_.size(); ++i) {
    const Counts& start = starts_[i];
    const Counts end = i + 1 < starts_.size() ? starts_[i + 1] : totals();
    steps.push_back(
        {end.delivered - start.delivered, end.dropped - start.dropped, end.observed - start.observed});
  }
  return steps;
}

Context::Context(net::Loop& event_loop, Backend& proxy) : loop(event_loop), backend(proxy) {
  first_turn.start({});
}

void Context::keep_policy() {
  if (backend.loaded().policy_path.empty()) return;
  run_aside(
      [history = policy_history(), text = backend.loaded().policy_text] {
        history.keep(text);
        return Response{};
      },
      [](const Response&) {});
}

void Context::note_reload(const ReloadResult& result) {
  ++(result.error.empty() ? reloads.succeeded : reloads.failed);
  reloads.last_time = core::UnixTime(net::wall_now());
  reloads.last_error = result.error;
  if (result.error.empty()) keep_policy();
}

core::Gateway& Context::gateway() {
  backend.gateway().on_time(backend.clocks());
  return backend.gateway();
}

void Context::read_store(const Reply& reply, std::function<void(store::Database&)> work,
                         std::function<void()> done) {
  const auto finish = [alive = weak_from_this(), reply,
                       done = std::move(done)](const std::optional<std::string>& failure) {
    if (alive.expired()) return;
    if (failure) return reply(Response::error(500, "the store cannot be read: " + *failure));
    done();
  };
  if (!backend.store().read({std::move(work), finish})) reply(Response::error(503, too_busy));
}

void Context::confirm(const Reply& reply, Json answer, std::function<void()> log) {
  backend.after_commit([reply, answer = std::move(answer), log = std::move(log)](bool is_written) {
    log();
    reply(is_written
              ? Response::json(answer)
              : Response::error(
                    507, "it is done for now, but the disk takes no writes, so a restart would undo it"));
  });
}

void Context::run_aside(std::function<Response()> work, const Reply& done) {
  const auto response = std::make_shared<Response>();
  if (!worker.submit([response, work = std::move(work)] { *response = response_of(work); },
                     [response, done] { done(std::move(*response)); })) {
    done(Response::error(503, too_busy));
  }
}

}  // namespace freshgate::admin
