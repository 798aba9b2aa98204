// Reads a request within its caps, checks who sent it, and sends the answer.
#include "proxy/admin/connection.hpp"

#include "proxy/admin/context.hpp"
#include "proxy/admin/routes.hpp"
#include "proxy/log/log.hpp"
#include "util/document/document.hpp"

namespace freshgate::admin {
namespace {

constexpr net::HttpLimits limits{.head_bytes = 16384, .body_bytes = document::max_document_bytes};
constexpr std::chrono::seconds head_time{5};
constexpr std::chrono::seconds step_time{30};  // for each of the body, the work and the sending
// Pages end after about a mebibyte and a policy is at most four, so only a fault could reach this.
constexpr net::Marks marks{.hard = 32U << 20U};

}  // namespace

Connection::Connection(Context& context, const Access& access, net::StreamPtr stream, bool token_only,
                       std::function<void(const Connection&)> on_end)
    : context_(context),
      access_(access),
      stream_(std::move(stream)),
      on_end_(std::move(on_end)),
      parser_(limits),
      timer_(context.loop, [this] { on_timeout(); }),
      token_only_(token_only) {
  stream_->set_handler(*this);
  stream_->set_marks(marks);
  // A TLS handshake counts against the same time.
  timer_.start(head_time);
}

void Connection::on_data(std::string_view data) {
  if (stage_ == Stage::answer || stage_ == Stage::done) {
    // Reading on lets a client that is still sending see why it was refused.
    discarded_bytes_ += data.size();
    if (discarded_bytes_ > 2 * limits.body_bytes) on_closed({});
    return;
  }
  try {
    advance(parser_.feed(data));
  } catch (const Refusal& refusal) {
    if (refusal.status == 401 || refusal.status == 403) {
      log::warn("HTTP request refused", {{"address", stream_->peer().host()}, {"detail", refusal.what()}});
    }
    respond(Response::error(refusal.status, refusal.what()));
  } catch (const std::exception& error) {
    log::error("HTTP request failed", {{"detail", error.what()}});
    respond(Response::error(500, error.what()));
  }
}

void Connection::advance(net::HttpParser::Status status) {
  using Status = net::HttpParser::Status;
  if (status == Status::failed) throw Refusal(parser_.error().status, parser_.error().text);
  if (!parser_.head_complete()) return;
  if (stage_ == Stage::head) {
    admit();
    stage_ = Stage::body;
    timer_.start(step_time);
    if (authorised_ && status == Status::incomplete &&
        parser_.message().header_has("expect", "100-continue")) {
      stream_->write("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }
  // No open route reads a body, so only a holder of the token can make the server keep one.
  if (status == Status::complete || !authorised_) serve();
}

void Connection::admit() {
  const net::HttpRequest& message = parser_.message();
  access_.check_host(message);
  target_ = Target::parse(message.target);
  // The page too, so that nobody types the token into it.
  if (!is_monitoring(target_)) access_.check_way(stream_->peer());
  if (!token_only_ && !is_api(target_)) return;
  access_.check_token(message);
  authorised_ = true;
}

void Connection::serve() {
  stage_ = Stage::answer;
  timer_.start(step_time);
  // A client that ends its side after the request still gets a late answer.
  stream_->pause();
  const net::HttpRequest& message = parser_.message();
  Request request{.target = std::move(target_), .body = message.body};
  for (const std::string_view tag : message.header_items("if-match")) request.if_match.emplace_back(tag);
  const std::string_view method = message.method;
  dispatch(context_, method == "HEAD" ? "GET" : method, std::move(request),
           [weak = weak_from_this()](const Response& response) {
             if (const auto self = weak.lock()) self->respond(response);
           });
}

void Connection::respond(const Response& response) {
  if (stage_ == Stage::done) return;
  stage_ = Stage::done;
  timer_.stop();
  stream_->write(response.head());
  if (parser_.message().method != "HEAD") stream_->write(response.body);
  stream_->finish(step_time);
}

void Connection::on_timeout() {
  if (!stream_->is_open()) return on_closed({});
  respond(stage_ == Stage::answer
              ? Response::error(503,
                                "there is no answer after 30 s; the disk may be stuck, and a change that "
                                "was asked for may still happen")
              : Response::error(408, "the request did not arrive in time"));
}

void Connection::on_closed(const net::CloseReason& /*reason*/) {
  const auto self = shared_from_this();
  on_end_(*this);
}

}  // namespace freshgate::admin
