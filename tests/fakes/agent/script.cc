#include "tests/fakes/agent/script.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <initializer_list>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace perch::fakes {
namespace {

// Reads a field that holds one of a few names. The first is the default.
template <typename T>
T Choose(Fields& fields, const std::string& field,
         std::initializer_list<std::pair<const char*, T>> choices) {
  const std::string given = fields.String(field).value_or(choices.begin()->first);
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) {
    if (given == name) return value;
    names.emplace_back(name);
  }
  fields.Fail(absl::StrCat("\"", field, "\" must be one of: ", absl::StrJoin(names, ", ")));
  return choices.begin()->second;
}

Step ReadFail(Fields& fields) {
  fields.Require("reason");
  return step::Fail{Choose<Failure>(fields, "reason",
                                    {{"auth", Failure::kAuth},
                                     {"no_credentials", Failure::kNoCredentials},
                                     {"rate_limit", Failure::kRateLimit},
                                     {"provider", Failure::kProvider}}),
                    fields.Bool("hang").value_or(false)};
}

Step ReadCrash(Fields& fields) {
  if (const auto signal = fields.Any("signal"); signal && signal->is_number()) {
    const auto number = static_cast<int>(fields.Integer("signal", 1, SIGTERM).value_or(0));
    return step::Crash{number};
  }
  return step::Crash{Choose<int>(fields, "signal",
                                 {{"SIGSEGV", SIGSEGV},
                                  {"SIGABRT", SIGABRT},
                                  {"SIGBUS", SIGBUS},
                                  {"SIGHUP", SIGHUP},
                                  {"SIGINT", SIGINT},
                                  {"SIGKILL", SIGKILL},
                                  {"SIGTERM", SIGTERM}})};
}

Step ReadFlood(Fields& fields) {
  constexpr uint64_t kMaxLine = uint64_t{1} << 30U;
  constexpr uint64_t kMaxTotal = uint64_t{1} << 40U;
  fields.Require("bytes");
  const bool one_line = fields.Bool("one_line").value_or(false);
  return step::Flood{fields.Integer("bytes", 0, one_line ? kMaxLine : kMaxTotal).value_or(0),
                     one_line};
}

Step ReadFork(Fields& fields) {
  constexpr double kDefaultLifetime = 600;
  return step::Fork{{.escape = Choose<Escape>(fields, "mode",
                                              {{"plain", Escape::kNone},
                                               {"setsid", Escape::kSetsid},
                                               {"double", Escape::kDoubleFork}}),
                     .ignore_signals = fields.Bool("ignore_signals").value_or(false),
                     .hold_stdout = fields.Bool("hold_stdout").value_or(false),
                     .seconds = fields.Seconds("seconds").value_or(kDefaultLifetime)},
                    fields.String("pid_file").value_or("")};
}

Step ReadRaw(Fields& fields) {
  const int fd =
      Choose<int>(fields, "stream", {{"stdout", STDOUT_FILENO}, {"stderr", STDERR_FILENO}});
  const std::optional<std::string> line = fields.String("line");
  const std::optional<std::string> hex = fields.String("hex");
  if (line && !hex) return step::Raw{fd, *line + "\n"};
  if (line || !hex) {
    fields.Fail(R"(give either "line" or "hex")");
  } else if (hex->size() % 2 != 0 || !std::ranges::all_of(*hex, absl::ascii_isxdigit)) {
    fields.Fail(R"("hex" must be pairs of hexadecimal digits)");
  } else {
    return step::Raw{fd, absl::HexStringToBytes(*hex)};
  }
  return step::Raw{fd, ""};
}

struct StepKind {
  const char* name;
  // The field that a bare value stands for: {"say": "x"} is short for
  // {"say": {"text": "x"}}.
  const char* main_field;
  Step (*read)(Fields&);
};

constexpr auto kStepKinds = std::to_array<StepKind>({
    {"say", "text", [](Fields& f) -> Step { return step::Say{f.RequiredString("text")}; }},
    {"run", "command", [](Fields& f) -> Step { return step::Run{f.RequiredString("command")}; }},
    {"write", nullptr,
     [](Fields& f) -> Step {
       return step::Write{f.RequiredString("path"), f.RequiredString("content")};
     }},
    {"deny", "command", [](Fields& f) -> Step { return step::Deny{f.RequiredString("command")}; }},
    {"converse", "text", [](Fields& f) -> Step { return step::Converse{f.String("text")}; }},
    {"usage", nullptr, [](Fields& f) -> Step { return ReadUsage(f); }},
    {"fail", "reason", ReadFail},
    {"sleep", "seconds",
     [](Fields& f) -> Step {
       f.Require("seconds");
       return step::Sleep{f.Seconds("seconds").value_or(0)};
     }},
    {"hang", nullptr,
     [](Fields& f) -> Step { return step::Hang{f.Bool("ignore_signals").value_or(false)}; }},
    {"crash", "signal", ReadCrash},
    {"exit", "code",
     [](Fields& f) -> Step {
       f.Require("code");
       return step::Exit{static_cast<int>(f.Integer("code", 0, 255).value_or(0))};
     }},
    {"finish", nullptr, [](Fields&) -> Step { return step::Finish{}; }},
    {"flood", "bytes", ReadFlood},
    {"fork", "mode", ReadFork},
    {"raw", "line", ReadRaw},
    {"record", "path", [](Fields& f) -> Step { return step::Record{f.RequiredString("path")}; }},
});

Json ExpandShorthand(const StepKind& kind, const Json& value) {
  if (value.is_boolean() && value.get<bool>()) return Json::object();
  if (value.is_object() || kind.main_field == nullptr) return value;
  return Json::object({{kind.main_field, value}});
}

absl::StatusOr<Step> ParseStep(const Json& entry) {
  if (!entry.is_object() || entry.size() != 1) {
    return absl::InvalidArgumentError(
        R"(a step is an object with one key, such as {"say": "Done."})");
  }
  const std::string name = entry.begin().key();
  std::vector<std::string> names;
  for (const StepKind& kind : kStepKinds) {
    names.emplace_back(kind.name);
    if (name != kind.name) continue;
    Fields fields(ExpandShorthand(kind, entry.front()));
    Step step = kind.read(fields);
    const absl::Status status = fields.Finish();
    if (status.ok()) return step;
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", status.message()));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown step ", Dump(name), "; the steps are: ", absl::StrJoin(names, ", ")));
}

}  // namespace

absl::StatusOr<std::vector<Step>> ParseSteps(const Json& list) {
  std::vector<Step> steps;
  for (const Json& entry : list) {
    absl::StatusOr<Step> step = ParseStep(entry);
    if (!step.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("step ", steps.size() + 1, ": ", step.status().message()));
    }
    steps.push_back(*std::move(step));
  }
  return steps;
}

}  // namespace perch::fakes
