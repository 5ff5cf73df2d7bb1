#include "executors/agents/transcript.h"

#include <algorithm>

#include "base/text.h"
#include "executors/agents/usage.h"

namespace perch {
namespace {

// What two changes to one file amount to.
v1::FileChangeKind Combine(v1::FileChangeKind first, v1::FileChangeKind second) {
  if (second == v1::FILE_CHANGE_KIND_DELETED) return second;
  return first == v1::FILE_CHANGE_KIND_ADDED ? first : v1::FILE_CHANGE_KIND_MODIFIED;
}

void AddFileChange(const v1::FileChange& change, std::vector<v1::FileChange>& files) {
  const auto known = std::find_if(files.begin(), files.end(), [&change](const auto& file) {
    return file.path() == change.path();
  });
  if (known != files.end()) {
    known->set_kind(Combine(known->kind(), change.kind()));
  } else if (files.size() < Transcript::kMaxListed) {
    files.push_back(change);
  }
}

void AddUsage(const v1::UsageReport& report, const std::map<std::string, v1::Usage>& by_model,
              Transcript& transcript) {
  std::map<std::string, v1::Usage>& usage = transcript.usage;
  transcript.usage_is_cumulative = report.cumulative();
  if (report.cumulative()) usage.clear();
  if (by_model.empty()) AddReportedUsage(report.usage(), usage[""]);
  for (const auto& [model, figures] : by_model) {
    AddReportedUsage(figures, usage[usage.size() < Transcript::kMaxListed ? model : ""]);
  }
}

void AddFault(const v1::AgentError& fault, Transcript& transcript) {
  transcript.last_fault = fault;
  if (fault.reason() != v1::EXIT_REASON_NO_AUTHENTICATION) {
    transcript.rejections_in_a_row = 0;
  } else if (++transcript.rejections_in_a_row >= Transcript::kMaxRejections) {
    transcript.hopeless = v1::EXIT_REASON_NO_AUTHENTICATION;
  }
}

void ForgetFaults(Transcript& transcript) {
  transcript.last_fault.reset();
  transcript.rejections_in_a_row = 0;
  transcript.cut_replies = 0;
  transcript.hopeless = v1::EXIT_REASON_UNSPECIFIED;
}

void EndCommand(const v1::ToolResult& result, Transcript& transcript) {
  constexpr size_t kMaxFailedCommands = 20;
  const auto call = transcript.open_commands.extract(result.id());
  if (call.empty()) return;
  std::vector<Transcript::FailedCommand>& failed = transcript.failed_commands;
  std::erase_if(failed, [&call](const auto& earlier) { return earlier.command == call.mapped(); });
  if (!result.failed() && result.exit_code() == 0) return;
  if (failed.size() == kMaxFailedCommands) failed.erase(failed.begin());
  failed.push_back({call.mapped()});
  if (result.has_exit_code()) failed.back().exit_code = result.exit_code();
}

void AddEvent(const v1::Event& event, const ParsedLine& line, Transcript& transcript) {
  if (event.has_tool_call() && transcript.open_tool_calls.size() < Transcript::kMaxListed) {
    transcript.open_tool_calls.insert(event.tool_call().id());
    if (const std::string& command = event.tool_call().command(); !command.empty()) {
      transcript.open_commands[event.tool_call().id()] = std::string(Utf8Head(command, 1000));
    }
  } else if (event.has_tool_result()) {
    transcript.open_tool_calls.erase(event.tool_result().id());
    EndCommand(event.tool_result(), transcript);
    ++transcript.tool_results;
  } else if (event.has_file_change()) {
    AddFileChange(event.file_change(), transcript.changed_files);
  } else if (event.has_usage()) {
    AddUsage(event.usage(), line.usage_by_model, transcript);
  } else if (event.has_error() && !line.interrupted) {
    AddFault(event.error(), transcript);
  }
}

}  // namespace

void Transcript::Add(const ParsedLine& line) {
  if (line.agent.has_value()) agent = line.agent;
  if (!line.conversation_id.empty()) conversation_id = line.conversation_id;
  if (!line.model.empty()) model = line.model;
  if (!line.final_message.empty()) final_message = line.final_message;
  for (const std::string& tool : line.denied_tools) {
    if (denied_tools.size() < kMaxListed &&
        std::find(denied_tools.begin(), denied_tools.end(), tool) == denied_tools.end()) {
      denied_tools.push_back(tool);
    }
  }

  if (line.progressed) ForgetFaults(*this);
  for (const v1::Event& event : line.events) AddEvent(event, line, *this);
  if (line.reply_cut_short && ++cut_replies >= kMaxCutReplies) {
    hopeless = v1::EXIT_REASON_INCOMPLETE_STREAM;
  }

  if (line.turn != ParsedLine::Turn::kUnchanged) turn = line.turn;
  if (turn_ended()) {
    open_tool_calls.clear();
    open_commands.clear();
  }
  if (line.turn == ParsedLine::Turn::kFailed) {
    failure = line.failure;
  } else if (turn == ParsedLine::Turn::kOpen) {
    failure = last_fault;
  } else if (turn == ParsedLine::Turn::kCompleted) {
    failure.reset();
  }
}

}  // namespace perch
