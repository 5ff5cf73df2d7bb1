#include "supervisor/telemetry/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "routing/wire/json.h"

namespace perch {
namespace {

constexpr size_t kMaxWordBytes = 64;
constexpr char kWithheld[] = "withheld";

std::atomic<bool> writes_json = false;

std::string KnownPhrases(absl::string_view message) {
  std::vector<std::string> found;
  for (const char* phrase :
       {"cannot reach its keeper", "the store failed", "Corruption", "is damaged", "is full",
        "cannot be reached", "has no bucket", "does not know the access key",
        "refuses the secret key", "denies the key", "refuses a request",
        "does not answer as S3 does", "disagree on the time", "in another region"}) {
    if (absl::StrContains(message, phrase)) found.emplace_back(phrase);
  }
  // The longest, since "No such device" starts "No such device or address".
  std::string longest;
  for (int number = 1; number <= EHWPOISON; ++number) {
    std::string words = std::generic_category().message(number);
    if (words.size() > longest.size() && absl::StrContains(message, words)) {
      longest = std::move(words);
    }
  }
  if (!longest.empty()) found.push_back(std::move(longest));
  return found.empty() ? kWithheld : absl::StrJoin(found, ": ");
}

std::string ValueOf(const LogField& field) {
  if (absl::string_view(field.name.text) == "cause") return KnownPhrases(field.value);
  const bool is_word =
      field.value.size() <= kMaxWordBytes && std::ranges::all_of(field.value, [](char letter) {
        return absl::ascii_isalnum(letter) || absl::StrContains("_-.", letter);
      });
  return is_word ? std::string(field.value) : kWithheld;
}

spdlog::logger* NewLogger(const char* pattern) {
  auto* logger = new spdlog::logger("perch", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(pattern, spdlog::pattern_time_type::utc);
  return logger;
}

void Log(spdlog::level::level_enum level, Literal event, LogFields fields) {
  static spdlog::logger* const kText = NewLogger("%Y-%m-%dT%H:%M:%S.%eZ %l %v");
  static spdlog::logger* const kJson =
      NewLogger(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","event":%v})");
  const bool json = writes_json;
  std::string line = json ? JsonQuote(event.text) : event.text;
  for (const LogField& field : fields) {
    if (json) {
      absl::StrAppend(&line, ",", JsonQuote(field.name.text), ":", JsonQuote(ValueOf(field)));
    } else {
      absl::StrAppend(&line, " ", field.name.text, "=", ValueOf(field));
    }
  }
  (json ? kJson : kText)->log(level, spdlog::string_view_t(line));
}

}  // namespace

void SetLogFormat(bool json) { writes_json = json; }

void LogInfo(Literal event, LogFields fields) { Log(spdlog::level::info, event, fields); }

void LogWarning(Literal event, LogFields fields) { Log(spdlog::level::warn, event, fields); }

}  // namespace perch
