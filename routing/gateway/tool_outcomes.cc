#include "routing/gateway/tool_outcomes.h"

#include <fcntl.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/steady_time.h"

namespace perch {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

}  // namespace

ToolOutcomes::ToolOutcomes(std::string stdout_file, const std::string& memory_file)
    : stdout_file_(std::move(stdout_file)) {
  // A line is "+" or "-" and a fingerprint.
  const std::string lines = ReadFile(memory_file, 64 << 20).value_or("");
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    uint64_t fingerprint = 0;
    if (absl::SimpleAtoi(line.substr(1), &fingerprint)) answers_[fingerprint] = line[0] == '+';
  }
  memory_ = OpenFile(memory_file, O_WRONLY | O_CREAT | O_APPEND).value_or(UniqueFd());
}

bool ToolOutcomes::Succeeded(const RequestBlock& result, absl::Time deadline) {
  const uint64_t fingerprint = result.Fingerprint();
  for (const std::string id(result.call_id);; absl::SleepFor(absl::Milliseconds(2))) {
    const std::lock_guard lock(mutex_);
    if (const auto known = answers_.find(fingerprint); known != answers_.end())
      return known->second;
    ReadNewEvents();
    const auto report = reported_.extract(id);
    if (!report && SteadyNow() < deadline) continue;
    // A command that ran out of time has no exit code, only this note.
    const bool succeeded =
        report && report.mapped() && !absl::StrContains(result.content.raw(), "<shell_metadata>");
    WriteAll(memory_.get(), absl::StrCat(succeeded ? "+" : "-", fingerprint, "\n")).IgnoreError();
    return answers_[fingerprint] = succeeded;
  }
}

void ToolOutcomes::ReadNewEvents() {
  const absl::StatusOr<UniqueFd> file = OpenFile(stdout_file_, O_RDONLY);
  while (file.ok()) {
    const std::string bytes = ReadAt(file->get(), read_bytes_, kPieceBytes).value_or("");
    if (bytes.empty()) return;
    read_bytes_ += bytes.size();
    events_.Feed(bytes, [this](const ParsedLine& line, uint64_t) {
      for (const v1::Event& event : line.events) {
        if (!event.has_tool_result()) continue;
        const v1::ToolResult& result = event.tool_result();
        reported_[result.id()] = !result.failed() && result.exit_code() == 0;
      }
    });
  }
}

}  // namespace perch
