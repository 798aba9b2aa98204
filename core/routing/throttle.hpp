// Keeps a sender from making copies faster than the disk takes them.
#pragma once

#include "core/routing/router.hpp"

namespace freshgate::core {

class Throttle {
 public:
  void route(Router& router, Position entry, const Router::Sender& sender) {
    closed_ = router.route(entry, sender) || closed_;
  }
  void step(Router& router, SessionHandle& sender) {
    closed_ = closed_ && router.disk_is_behind();
    if (closed_) sender.await_commit();
  }
  bool is_closed() const { return closed_; }

 private:
  bool closed_ = false;
};

}  // namespace freshgate::core
