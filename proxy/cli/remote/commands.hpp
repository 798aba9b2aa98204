// The commands that have a file of their own.
#pragma once

#include "proxy/cli/cli.hpp"
#include "proxy/cli/remote/client.hpp"

namespace freshgate::cli {

void show_status(const Client& client, const RemoteCommand& command);
void show_topics(const Client& client, const RemoteCommand& command);
void show_suggestion(const Client& client, const RemoteCommand& command);
void show_devices(const Client& client, const RemoteCommand& command);
void show_queue(const Client& client, const RemoteCommand& command);
void purge_queue(const Client& client, const RemoteCommand& command);
void release_spool(const Client& client, const RemoteCommand& command);
void forget_device(const Client& client, const RemoteCommand& command);
// Why nothing is kept for the command's device, as a line; empty if something is, or if it is unknown.
std::string why_nothing_is_kept(const Client& client, const RemoteCommand& command);
std::string mailbox_hint();
// A line that offers a known client id which the command's device is part of; empty if it is one itself.
std::string device_perhaps_meant(const Client& client, const RemoteCommand& command);
// A line on the latest command that the search finds in the journal; empty if there is none.
std::string latest_command_line(const Client& client, const RemoteCommand& command);
void show_drops(const Client& client, const RemoteCommand& command);
void show_commands(const Client& client, const RemoteCommand& command);
void cancel_commands(const Client& client, const RemoteCommand& command);

}  // namespace freshgate::cli
