// Read before every source of this folder. The short names are the journal's priorities.
#pragma once

#define SPDLOG_LEVEL_NAMES {"trace", "debug", "info", "warn", "error", "critical", "off"}
#define SPDLOG_SHORT_LEVEL_NAMES {"7", "7", "6", "4", "3", "2", "0"}
