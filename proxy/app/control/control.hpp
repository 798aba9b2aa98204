// The gateway's side of `control`: its status, and the desk that takes its orders.
#pragma once

#include <string>

#include "core/runtime/control.hpp"
#include "proxy/app/control/order_desk.hpp"
#include "proxy/app/control/status_pace.hpp"

namespace freshgate::app {

class Control {
 public:
  // The context must outlast it, and the loop must not run once it is gone.
  explicit Control(admin::Context& context);

  // From within the gateway.
  void on_event(const core::ControlEvent& event);

 private:
  void on_news(OrderDesk::News news);
  void look();

  admin::Context& context_;
  OrderDesk desk_{context_, [this](OrderDesk::News news) { on_news(news); }};
  StatusPace pace_;
  util::Json reported_;  // the part of the last status whose change is news
  net::Timer timer_{context_.loop, [this] { look(); }};
};

}  // namespace freshgate::app
