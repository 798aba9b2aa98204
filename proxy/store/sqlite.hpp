// A thin layer over SQLite: cached statements, bound values, and Error in place of result codes.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "proxy/store/error.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace freshgate::store {

// Only a literal converts to this, so nobody's text can become part of a statement.
struct Sql {
  consteval Sql(const char* literal) : text(literal) {}
  const char* text;
};

// One run of a statement.
class Rows {
 public:
  explicit Rows(sqlite3_stmt* statement) : statement_(statement) {}
  Rows(Rows&& other) noexcept : statement_(other.statement_) { other.statement_ = nullptr; }
  ~Rows();

  bool next();
  int columns() const;
  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  std::string_view bytes(int column) const;  // valid until next()

 private:
  friend class Connection;

  void bind_integer(std::optional<std::int64_t> value);
  void bind_bytes(std::string_view value, bool copy);

  template <typename T>
  void bind(const T& value, [[maybe_unused]] bool copy) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      bind_bytes(value, copy);
    } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
      bind_integer(value);
    } else if constexpr (requires { value.time_since_epoch(); }) {
      bind_integer(value.time_since_epoch().count());
    } else {
      bind_integer(static_cast<std::int64_t>(value));
    }
  }

  sqlite3_stmt* statement_;
  int bound_ = 0;
};

class Connection {
 public:
  enum class Mode : std::uint8_t {
    memory,
    write,    // the file must exist, and is locked against everyone else
    inspect,  // sees what is in the log too, and changes or creates no file
  };

  explicit Connection(Mode mode, const std::string& path = {});
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Strings are bound as blobs, times as milliseconds. A statement cannot be nested in itself.
  template <typename... Values>
  Rows query(Sql sql, const Values&... values) {
    Rows rows(prepared(sql));
    (rows.bind(values, true), ...);
    return rows;
  }

  // Returns the number of rows changed.
  template <typename... Values>
  int run(Sql sql, const Values&... values) {
    Rows rows(prepared(sql));
    (rows.bind(values, false), ...);
    rows.next();
    return changes();
  }

  // The first column of the first row, or 0.
  std::int64_t integer(Sql sql);
  // For schemas and pragmas, which take no parameters.
  void script(const std::string& sql);

  // Copies the log into the database, so that the next write starts it over.
  enum class Log : std::uint8_t { keep_blocks, truncate };
  void checkpoint(Log log);
  // It is asked after each commit, with the number of pages in the log.
  void checkpoint_when(std::function<bool(std::int64_t pages)> is_due);
  // Off at first, so that closing a damaged database leaves it as it was found.
  void set_checkpoint_on_close(bool enabled);

  sqlite3* handle() const { return handle_; }

 private:
  sqlite3_stmt* prepared(Sql sql);
  int changes() const;

  sqlite3* handle_ = nullptr;
  std::function<bool(std::int64_t)> checkpoint_is_due_;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

// Rolls back unless committed.
class Transaction {
 public:
  explicit Transaction(Connection& connection);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit();

 private:
  Connection& connection_;
};

}  // namespace freshgate::store
