// The real database in memory, for one run after another. Its statements are compiled only once.
#pragma once

#include <memory>
#include <vector>

#include "proxy/store/database.hpp"

struct sqlite3_stmt;

namespace freshgate::sim {

class Disk {
 public:
  Disk();

  // The database, as it was when new.
  store::Database& wipe();

 private:
  store::Database database_;
  std::vector<std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> wipe_statements_;
};

}  // namespace freshgate::sim
