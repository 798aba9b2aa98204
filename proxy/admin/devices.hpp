// Finds the device that a request names.
#pragma once

#include "core/session/views.hpp"
#include "proxy/admin/context.hpp"

namespace freshgate::admin {

// Of several sessions with one client id, a look gets the latest. A change must name one.
enum class Intent : std::uint8_t { look, change };

// Throws Refusal unless there is exactly one.
core::DeviceView find_device(Context& context, const Request& request, Intent intent = Intent::look);

}  // namespace freshgate::admin
