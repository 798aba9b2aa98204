// What an operator should know is wrong.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/session/views.hpp"
#include "proxy/admin/context.hpp"

namespace freshgate::admin {

struct Alarm {
  std::string_view name;
  std::string text;
};

// Being cut off is no reason: serving devices through an outage is the job.
std::optional<std::string_view> why_not_ready(const Context& context, const core::StatusView& status);
std::vector<Alarm> alarms(const Context& context, const core::StatusView& status);

std::size_t observing_rules(const config::Loaded& loaded);

}  // namespace freshgate::admin
