#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "executors/agents/event_stream.h"
#include "perch/v1/event.pb.h"

namespace perch {

// What an agent's stream has said so far. Its size is bounded, however long the stream.
struct Transcript {
  static constexpr size_t kMaxListed = 1000;
  // How many faults without progress make a run hopeless. One or two rejections may be a login
  // that the agent is about to refresh.
  static constexpr int kMaxRejections = 3;
  static constexpr int kMaxCutReplies = 5;

  void Add(const ParsedLine& line);

  // The agent's last word is that its turn is over, well or badly.
  bool turn_ended() const {
    return turn == ParsedLine::Turn::kCompleted || turn == ParsedLine::Turn::kFailed;
  }

  ParsedLine::Turn turn = ParsedLine::Turn::kOpen;
  // Why the turn failed. While it is open, the latest fault since the agent last made progress.
  std::optional<v1::AgentError> failure;
  // Set once retrying is plainly useless, as with a key that is rejected again and again or a
  // stream that keeps ending early. The keeper then stops the agent, with this reason.
  v1::ExitReason hopeless = v1::EXIT_REASON_UNSPECIFIED;
  // Tool calls that have no result yet, by id.
  std::set<std::string> open_tool_calls;
  // The shell commands among them, by id.
  std::map<std::string, std::string> open_commands;
  // The latest that failed and did not succeed later, oldest first.
  struct FailedCommand {
    std::string command;
    std::optional<int32_t> exit_code;
  };
  std::vector<FailedCommand> failed_commands;
  // How many tool results there have been.
  uint64_t tool_results = 0;

  std::string conversation_id;
  std::string model;
  // The agent's final text, or else its latest message. At most 1 MiB.
  std::string final_message;
  // Each once, in order of first mention, and at most kMaxListed.
  std::vector<std::string> denied_tools;
  std::vector<v1::FileChange> changed_files;
  // By model, or under "" if the agent does not name it. Empty if none was reported.
  std::map<std::string, v1::Usage> usage;
  // `usage` also covers earlier launches of the same conversation.
  bool usage_is_cumulative = false;

  std::optional<Agent> agent;
  // Like `failure`, but never the agent's answer to being interrupted.
  std::optional<v1::AgentError> last_fault;
  // Since the agent last made progress.
  int rejections_in_a_row = 0;
  int cut_replies = 0;
};

}  // namespace perch
