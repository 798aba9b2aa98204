// Keeps a copy of each new table, and puts it back.
#include "tests/sim/disk.hpp"

#include <vector>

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
    connection.script("CREATE TABLE new_" + table + " AS SELECT * FROM " + table);
    wipe_script_ += "DELETE FROM " + table + "; INSERT INTO " + table + " SELECT * FROM new_" + table + ";";
  }
}

store::Database& Disk::wipe() {
  database_.connection().script(wipe_script_);
  return database_;
}

}  // namespace freshgate::sim
