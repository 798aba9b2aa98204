// Keeps a copy of each new table, and puts it back.
#include "tests/sim/disk.hpp"

#include <stdexcept>
#include <string>

#include <sqlite3.h>

#include "proxy/store/sqlite.hpp"

namespace freshgate::sim {

Disk::Disk() {
  store::Connection& connection = database_.connection();
  // No simulated commit is rolled back: one that fails is never begun.
  connection.script("PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = OFF");
  std::vector<std::string> tables;
  for (auto rows = connection.query("SELECT name FROM sqlite_schema WHERE type = 'table'"); rows.next();) {
    tables.emplace_back(rows.bytes(0));
  }
  for (const std::string& table : tables) {
    connection.script(("CREATE TABLE new_" + table).append(" AS SELECT * FROM ").append(table));
  }
  for (const std::string& table : tables) {
    for (const std::string& sql :
         {"DELETE FROM " + table, ("INSERT INTO " + table).append(" SELECT * FROM new_").append(table)}) {
      sqlite3_stmt* statement = nullptr;
      if (sqlite3_prepare_v2(connection.handle(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK)
        throw std::logic_error("cannot prepare " + sql);
      wipe_statements_.emplace_back(statement, sqlite3_finalize);
    }
  }
}

store::Database& Disk::wipe() {
  for (const auto& statement : wipe_statements_) store::Rows(statement.get()).next();
  return database_;
}

}  // namespace freshgate::sim
