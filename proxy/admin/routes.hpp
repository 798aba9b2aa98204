// Every path that the server answers. docs/openapi.json describes them, and a test keeps the two in step.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proxy/admin/http.hpp"

namespace freshgate::admin {

struct Context;

// Replies exactly once, now or later, unless it throws.
using Handler = void(Context& context, const Request& request, const Reply& reply);

struct Route {
  std::string_view method;
  std::string_view path;
  Handler* handler;
  std::vector<std::string_view> parameters;
};

std::span<const Route> routes();

bool is_api(const Target& target);
// Health and metrics, which neither need the token nor ask for it.
bool is_monitoring(const Target& target);

// Finds the route or the page's file, and has it reply. Errors become responses.
void dispatch(Context& context, std::string_view method, Request request, const Reply& reply);

Handler get_health, get_readiness, get_status, get_activity;     // status.cpp
Handler get_metrics;                                             // metrics.cpp
Handler list_devices, get_device, forget_device, release_spool;  // devices.cpp
Handler list_queue, purge_queue;                                 // queue.cpp
Handler list_topics, get_suggestion;                             // topics.cpp
Handler list_retained, clear_retained;                           // retained.cpp
Handler list_commands, cancel_command;                           // commands.cpp
Handler find_stored_commands;                                    // stored_commands.cpp
Handler list_drops;                                              // drops.cpp
Handler get_policy, put_policy, check_policy, post_reload;       // policy.cpp
Handler list_policy_versions, get_policy_version;                // policy_versions.cpp
Handler post_explain;                                            // explain.cpp

}  // namespace freshgate::admin
