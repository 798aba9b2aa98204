// The tables that are read whole at the start: sessions, their exchanges and ids, and state values.
#pragma once

#include "core/model/batch.hpp"
#include "proxy/store/sqlite.hpp"

namespace freshgate::store {

// Inside the caller's transaction. The batch has `meta`.
void write_session_tables(Connection& connection, const core::Batch& batch);

// Meta, sessions, exchanges and ids: together they say what may be sent, and none is safe without the others.
core::Snapshot read_sessions(Connection& connection);

}  // namespace freshgate::store
