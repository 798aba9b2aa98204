// Hands a round to the loop's thread for handshakes.
#include "proxy/net/tls_round.hpp"

#include <utility>

#include "proxy/net/worker.hpp"

namespace freshgate::net {

std::shared_ptr<TlsRound> TlsRound::start(Loop& loop, std::shared_ptr<TlsSession> session,
                                          std::string_view input, std::function<void()> done) {
  // Were all begun before any is finished, a whole fleet could run out of time together. A client
  // begins with no input, and the way to the broker must not wait for a crowd of devices.
  const auto kind = input.empty() || session->has_spoken() ? Worker::Kind::continuing : Worker::Kind::fresh;
  auto round = std::make_shared<TlsRound>(TlsRound{std::move(session), std::string(input)});
  const std::weak_ptr wanted = round;
  const bool taken = loop.handshaker().submit(
      [wanted] {
        const std::shared_ptr<TlsRound> own = wanted.lock();
        if (!own) return;
        std::string_view rest = own->input;
        own->status = own->session->shake(rest, own->wire);
        own->input = std::string(rest);
      },
      [wanted, done = std::move(done)] {
        if (!wanted.expired()) done();
      },
      kind);
  return taken ? round : nullptr;
}

}  // namespace freshgate::net
