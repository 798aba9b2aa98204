// Does what an order says by way of the API's own routes, so that it has the same checks and the same
// history.
#pragma once

#include <functional>
#include <string>

#include "proxy/admin/context.hpp"
#include "proxy/orders/ledger.hpp"

namespace freshgate::app {

using OrderDone = std::function<void(orders::Result result, const std::string& detail)>;

// `done` is called once, perhaps from within the gateway, unless the context is destroyed first.
void carry_out(admin::Context& context, const orders::Order& order, OrderDone done);

}  // namespace freshgate::app
