// Records to checksummed bytes and back. docs/internals/storage.md describes the format.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proxy/store/fields.hpp"

namespace freshgate::store {

// FNV-1a. SQLite notices damage to its own structures, but not to the values in them.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);
  Checksum& add(std::uint64_t number);
  std::uint32_t value() const { return value_; }

 private:
  std::uint32_t value_ = 2166136261U;
};

template <typename T>
concept Number = std::is_unsigned_v<T> || std::is_enum_v<T>;
template <typename T>
concept Record = requires(T& record) { fields(record); };

class Packer {
 public:
  // `covered` is whatever else the checksum is to vouch for.
  template <Record T>
  static std::string pack(const T& record, Checksum covered = {}) {
    Packer packer;
    packer.put_fields(record);
    packer.seal(covered);
    return std::move(packer.bytes_);
  }

 private:
  void put_number(std::uint64_t number);
  void seal(Checksum covered);

  void put_fields(const Record auto& record) {
    std::apply([this](const auto&... field) { (this->put(field), ...); }, fields(record));
  }

  void put(Number auto number) { put_number(static_cast<std::uint64_t>(number)); }
  void put(const std::string& text);
  void put(core::Duration duration);
  template <typename Clock>
  void put(std::chrono::time_point<Clock, core::Duration> time) {
    put(time.time_since_epoch());
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put_number(items.size());
    for (const T& item : items) put(item);
  }
  template <typename T, std::size_t size>
  void put(const std::array<T, size>& items) {
    for (const T& item : items) put(item);
  }
  // With its length, so that it can grow too.
  void put(const Record auto& record) {
    Packer inner;
    inner.put_fields(record);
    put(inner.bytes_);
  }

  std::string bytes_;
};

class Unpacker {
 public:
  // Throws Fault::damaged.
  template <Record T>
  static T unpack(std::string_view bytes, Checksum covered = {}) {
    T record;
    Unpacker(unseal(bytes, covered)).get_fields(record);
    return record;
  }

 private:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}
  static std::string_view unseal(std::string_view bytes, Checksum covered);
  std::uint64_t get_number();
  std::size_t get_count();  // of things that take a byte or more each
  std::string_view get_bytes();

  void get_fields(Record auto& record) {
    std::apply([this](auto&... field) { ((rest_.empty() ? void() : this->get(field)), ...); },
               fields(record));
  }

  template <Number T>
  void get(T& number) {
    number = static_cast<T>(get_number());
  }
  void get(std::string& text) { text = get_bytes(); }
  void get(core::Duration& duration);
  template <typename Clock>
  void get(std::chrono::time_point<Clock, core::Duration>& time) {
    core::Duration since_epoch{};
    get(since_epoch);
    time = std::chrono::time_point<Clock, core::Duration>(since_epoch);
  }
  template <typename T>
  void get(std::optional<T>& value) {
    value.reset();
    if (get_number() == 0) return;
    value = T{};
    get(*value);
  }
  template <typename T>
  void get(std::vector<T>& items) {
    items.resize(get_count());
    for (T& item : items) get(item);
  }
  template <typename T, std::size_t size>
  void get(std::array<T, size>& items) {
    for (T& item : items) get(item);
  }
  void get(Record auto& record) { Unpacker(get_bytes()).get_fields(record); }

  std::string_view rest_;
};

}  // namespace freshgate::store
