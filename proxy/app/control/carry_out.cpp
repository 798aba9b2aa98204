// Replaces the policy, or cancels every waiting command with an id.
#include "proxy/app/control/carry_out.hpp"

#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "proxy/admin/policy_check.hpp"
#include "proxy/admin/routes.hpp"
#include "util/url.hpp"

namespace freshgate::app {
namespace {

using admin::Response;
using orders::Result;
using util::Json;

constexpr std::size_t max_copies_cancelled = 10'000;

void ask_api(admin::Context& context, std::string_view method, const std::string& path, std::string body,
             const admin::Reply& reply) {
  admin::dispatch(context, method,
                  {.target = admin::Target::parse("/api/v1/" + path), .body = std::move(body)}, reply);
}

std::string error_in(const Response& response) {
  return Json::parse(response.body).value("error", "");
}

void replace_policy(admin::Context& context, const std::string& text, const OrderDone& done) {
  const auto on_put = [&context, done](const Response& response) {
    if (response.status != 200) return done(Result::failed, error_in(response));
    done(Result::done,
         "the policy " + admin::version_id(context.backend.loaded().policy_text) + " is in force");
  };
  // First as a policy that has no folder, and so can include no file.
  context.run_aside(
      [text] {
        const Json findings = admin::check_policy_text(text);
        return Response::json(findings, findings.contains("error") ? 422 : 200);
      },
      [&context, text, done, on_put](const Response& checked) {
        if (checked.status != 200) return done(Result::failed, error_in(checked));
        ask_api(context, "PUT", "policy?overwrite=true", text, on_put);
      });
}

class Cancelling : public std::enable_shared_from_this<Cancelling> {
 public:
  Cancelling(admin::Context& context, std::string id, OrderDone done)
      : context_(context), id_(std::move(id)), done_(std::move(done)) {}

  void search(const std::string& cursor) {
    ask_api(context_, "GET",
            "commands?id=" + util::percent_encoded(id_) + (cursor.empty() ? "" : "&cursor=" + cursor), {},
            [self = shared_from_this()](const Response& page) { self->on_page(page); });
  }

 private:
  // An id may have been used before, so of those that are over only each receiver's latest counts.
  void on_page(const Response& response) {
    if (response.status != 200) return done_(Result::failed, error_in(response));
    const Json page = Json::parse(response.body);
    for (const Json& story : page.at("commands")) {
      if (story.at("reason") == "duplicate") continue;
      known_.insert(story.at("number").dump());
      const bool is_latest = receivers_.insert(story.at("device_key").dump()).second;
      if (is_latest && story.at("reason") == "cancelled") {
        ++cancelled_;
      } else if (is_latest || story.at("outcome") == "queued") {
        numbers_.push_back(story.at("number").dump());
      }
    }
    if (numbers_.size() + cancelled_ > max_copies_cancelled)
      return done_(Result::failed,
                   "more than " + std::to_string(max_copies_cancelled) + " commands have this id");
    if (page.at("next").is_string()) return search(page.at("next").get<std::string>());
    cancel_next();
  }

  // The journal may have let a story go. This can take long, so those that it has do not wait for it.
  void search_store() {
    ask_api(context_, "GET", "commands/stored?id=" + util::percent_encoded(id_), {},
            [self = shared_from_this()](const Response& found) { self->on_stored(found); });
  }

  void on_stored(const Response& response) {
    if (response.status != 200) {
      refusals_ += "; there may be more: " + error_in(response);
      return finish();
    }
    const Json found = Json::parse(response.body);
    for (const Json& number : found.at("numbers")) {
      if (known_.insert(number.dump()).second) numbers_.push_back(number.dump());
    }
    if (known_.empty())
      return done_(Result::not_found, "neither the journal nor a queue on disk has a command with this id");
    cancel_next();
  }

  void cancel_next() {
    if (numbers_.empty()) return std::exchange(store_searched_, true) ? finish() : search_store();
    ask_api(context_, "DELETE", "commands/" + numbers_.front(), {},
            [self = shared_from_this()](const Response& response) {
              if (response.status == 200) {
                ++self->cancelled_;
              } else {
                self->refusals_ += "; command " + self->numbers_.front() + ": " + error_in(response);
              }
              self->numbers_.pop_front();
              // By way of the worker, since the gateway may be in the middle of an event.
              self->context_.run_aside([] { return Response{}; },
                                       [self](const Response& later) {
                                         later.status == 200 ? self->cancel_next()
                                                             : self->done_(Result::failed, error_in(later));
                                       });
            });
  }

  void finish() const {
    done_(refusals_.empty() ? Result::done : Result::failed,
          std::to_string(cancelled_) + " cancelled" + refusals_);
  }

  admin::Context& context_;
  std::string id_;
  OrderDone done_;
  std::set<std::string> receivers_;
  std::set<std::string> known_;  // numbers, whether still to be cancelled or not
  std::deque<std::string> numbers_;
  bool store_searched_ = false;
  std::size_t cancelled_ = 0;
  std::string refusals_;
};

}  // namespace

void carry_out(admin::Context& context, const orders::Order& order, OrderDone done) {
  if (order.kind == orders::Kind::policy) return replace_policy(context, order.subject, done);
  // "Not found" would pass for "not here".
  if (context.backend.loaded().config.journal.history == 0)
    return done(Result::failed,
                "the journal is off here, so a command that is only in memory cannot be found by its id");
  std::make_shared<Cancelling>(context, order.subject, std::move(done))->search({});
}

}  // namespace freshgate::app
