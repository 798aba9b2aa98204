// Finds the device that a request names.
#pragma once

#include "core/session/views.hpp"
#include "proxy/admin/context.hpp"

namespace freshgate::admin {

// Throws Refusal unless there is exactly one.
core::DeviceView find_device(Context& context, const Request& request);

}  // namespace freshgate::admin
