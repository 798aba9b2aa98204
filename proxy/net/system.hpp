// The machine's clocks and size, and the process-wide settings that networking needs.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>

namespace freshgate::net {

using Millis = std::chrono::milliseconds;

// Time since boot, suspend included. Setting the wall clock does not move it.
Millis boot_now();

// Time since the Unix epoch.
Millis wall_now();

// Differs after every boot. Empty if the kernel does not tell.
std::string boot_id();

// Whether the kernel knows a bound on the wall clock's error. A system call.
bool clock_synchronised();

// Raises the soft limit on open files as far as allowed, and returns the limit now in force.
std::uint64_t raise_descriptor_limit();

// The machine's, or less under the limit of a control group. 0 if unknown.
std::uint64_t usable_memory();
// On the file system that holds this path. 0 if unknown.
std::uint64_t free_disk_space(const std::string& path);

// To a closed socket, or beyond the limit on the size of files.
void survive_failed_writes();

// From the kernel's generator. The first call, at the start, waits until it is seeded, and throws if there is
// none.
void fill_random(std::span<unsigned char> bytes);

// The system's words for an errno value.
std::string error_text(int error);

}  // namespace freshgate::net
