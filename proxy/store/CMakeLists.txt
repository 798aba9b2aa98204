find_package(SQLite3 3.35 REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4)
freshgate_module(store freshgate_core SQLite::SQLite3 PkgConfig::ZSTD Threads::Threads)
