// Reads the keys that close a command's loop: how the device answers, and what the sender is told.
#pragma once

#include "policy/read_source.hpp"

namespace freshgate::policy {

// The rule has its topics and its id.
Reply read_reply(const document::Node& node, const Rule& rule, Warnings& warnings);
Notify read_notify(const document::Node& node, Warnings& warnings);

}  // namespace freshgate::policy
