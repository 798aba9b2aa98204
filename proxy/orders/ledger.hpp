// What a gateway remembers of its orders, and so which new ones it takes. It does no I/O and reads no clock.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/orders/order.hpp"
#include "util/json.hpp"

namespace freshgate::orders {

struct Moment {
  std::string_view boot_id;
  Millis since_boot{0};
  Millis wall{0};
  bool clock_trusted = false;
};

// An order that has been taken is `begun`, and then `done`, `failed` or `not_found`. The others are refusals.
enum class Result : std::uint8_t {
  begun,
  done,
  failed,
  not_found,
  off,
  forged,
  malformed,
  misaddressed,
  replayed,
  older,
  stale,
  unknown_age,
  not_recorded,
  busy
};

std::string_view name_of(Result result);

struct Answer {
  std::string id;
  std::optional<Kind> kind;  // unless it could not be read
  std::string key;
  Millis time{0};  // by this gateway's clock
  Result result = Result::begun;
  std::string detail;

  util::Json json() const;
};

class Ledger {
 public:
  struct Verdict {
    Answer answer;
    std::optional<Order> order;  // if it is to be taken
  };

  // `secret` is random, and makes this gateway's marks its own.
  explicit Ledger(std::string secret) : secret_(std::move(secret)) {}
  // Throws document::Error.
  static Ledger read(std::string_view text);
  // In place of one that cannot be read. Any order may have been seen before, so it takes only those that
  // quote one of its own marks, until it has had one of their kind.
  static Ledger after_loss(std::string secret);
  std::string text() const;

  // Names this moment in a way that nobody can foretell.
  std::string mark(const Moment& now) const;
  Verdict judge(std::string_view bytes, std::string_view own_topic, const std::vector<PublicKey>& trusted,
                const Moment& now) const;

  // From now on it is a replay, unless it is a policy that a crash leaves unfinished.
  void begin(const Order& order, Answer answer);
  void finish(Kind kind, const std::string& id, Result result, std::string_view detail);
  void refuse(Answer answer);
  bool has_refused(const Answer& answer) const;

  // Oldest first.
  const std::deque<Answer>& taken(Kind kind) const { return lane(kind).taken; }
  const std::deque<Answer>& refusals() const { return refusals_; }
  std::uint64_t refused_total() const { return refused_total_; }

 private:
  struct Lane {
    std::deque<Answer> taken;
    std::deque<Millis> issued;        // of each of those
    std::optional<Millis> floor{-1};  // what was issued up to then is older; none after a loss
  };
  struct Objection {
    Result result;
    std::string detail;
  };

  Lane& lane(Kind kind) { return lanes_[static_cast<std::size_t>(kind)]; }
  const Lane& lane(Kind kind) const { return lanes_[static_cast<std::size_t>(kind)]; }
  std::optional<Millis> age_of_mark(const std::string& quoted, const Moment& now) const;
  std::optional<Objection> check_sequence(const Order& order, const std::string& id, const Moment& now) const;
  std::optional<Objection> check_age(const Order& order, const Moment& now) const;

  std::string secret_;
  std::array<Lane, 2> lanes_;
  std::deque<Answer> refusals_;
  std::uint64_t refused_total_ = 0;
};

}  // namespace freshgate::orders
