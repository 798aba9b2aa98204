// The disk and memory that all flows share, and whether one more message fits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/model/batch.hpp"
#include "core/runtime/payload_pool.hpp"
#include "core/runtime/settings.hpp"

namespace freshgate::core {

class Quota {
 public:
  // Decides which reserves a message may use.
  enum class Claim : std::uint8_t { ordinary, command, will };

  explicit Quota(const Settings& settings) : settings_(settings) {}

  // For a flow that already stores `flow`.
  bool has_room(const Usage& flow, std::uint64_t size, Claim claim) const;

  // Whether it would, once the flow stores no more than `kept_bytes`.
  bool could_have_room(const Usage& flow, std::uint64_t kept_bytes, std::uint64_t size, Claim claim) const;

  // A write that outgrows the disk's reserve would block every erasure behind it, so a large one needs a
  // recent word from the store.
  enum class DiskRoom : std::uint8_t { enough, unknown, too_little };
  DiskRoom disk_room_for(std::uint64_t size, Instant now) const;
  void set_disk_room(std::uint64_t bytes, Instant now);

  std::uint64_t stored_bytes() const { return stored_bytes_; }
  void add_stored(std::uint64_t bytes) { stored_bytes_ += bytes; }
  void remove_stored(std::uint64_t bytes) { stored_bytes_ -= bytes; }
  // What is stored outside the quotas. After a crash it counts, and takes from the commands' reserve.
  bool may_overdraw(std::uint64_t size, Claim claim) const;
  void add_overdrawn(std::uint64_t bytes) { overdrawn_bytes_ += bytes; }
  void remove_overdrawn(std::uint64_t bytes) { overdrawn_bytes_ -= bytes; }
  // Logins and subscriptions share store_size with the messages. They are in memory too, so their part is
  // small.
  std::uint64_t login_bytes() const { return login_bytes_; }
  std::uint64_t max_login_bytes() const;
  void change_login_bytes(std::uint64_t from, std::uint64_t to) { login_bytes_ += to - from; }
  DiskState disk() const { return disk_; }
  void set_disk(DiskState disk) { disk_ = disk; }
  bool disk_full() const { return disk_ != DiskState::has_room; }
  // A commit that is awaited now may never come.
  bool disk_stuck() const { return disk_ == DiskState::stuck; }

  std::size_t memory_bytes() const { return memory_bytes_; }
  void add_memory(std::size_t bytes) { memory_bytes_ += bytes; }
  void remove_memory(std::size_t bytes) { memory_bytes_ -= bytes; }
  // With this much held in memory, every flow makes do with less.
  bool memory_is_tight() const { return memory_bytes_ > (16U << 20U); }
  // Large payloads are counted here instead.
  PayloadPool& payloads() { return payloads_; }
  const PayloadPool& payloads() const { return payloads_; }

 private:
  const Settings& settings_;
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t overdrawn_bytes_ = 0;
  std::uint64_t login_bytes_ = 0;
  std::size_t memory_bytes_ = 0;
  PayloadPool payloads_;
  std::uint64_t disk_room_ = 0;
  Instant disk_measured_at_ = long_ago;
  DiskState disk_ = DiskState::has_room;
};

}  // namespace freshgate::core
