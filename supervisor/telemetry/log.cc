#include "supervisor/telemetry/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace perch {
namespace {

void Log(spdlog::level::level_enum level, absl::string_view event, LogFields fields) {
  static spdlog::logger* const kLogger = [] {
    auto* logger = new spdlog::logger("perch", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    logger->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return logger;
  }();
  std::string line(event);
  for (const auto& [name, value] : fields)
    absl::StrAppend(&line, " ", name, "=", OneLine(value, 400));
  kLogger->log(level, spdlog::string_view_t(line));
}

}  // namespace

void LogInfo(absl::string_view event, LogFields fields) { Log(spdlog::level::info, event, fields); }

void LogWarning(absl::string_view event, LogFields fields) {
  Log(spdlog::level::warn, event, fields);
}

}  // namespace perch
