#pragma once

#include <map>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/unique_fd.h"
#include "executors/agents/event_stream.h"
#include "routing/wire/request.h"

namespace perch {

// Which of OpenCode's tool calls succeeded. Its requests do not say, and the events on its stdout
// do. Safe to call from any thread.
class ToolOutcomes {
 public:
  // `memory_file` carries the answers to the later turns of a chat.
  ToolOutcomes(std::string stdout_file, const std::string& memory_file);

  // False also if no event has told by `deadline`, as none does for a subagent's call. The first
  // answer for a result stands, since a change would break the provider's prompt cache.
  bool Succeeded(const RequestBlock& result, absl::Time deadline);

 private:
  void ReadNewEvents();

  std::mutex mutex_;
  const std::string stdout_file_;
  uint64_t read_bytes_ = 0;
  EventStream events_{Agent::kOpenCode};
  // By call id, until a request has the result.
  std::map<std::string, bool> reported_;
  // By the result's fingerprint, since some providers use an id again.
  absl::flat_hash_map<uint64_t, bool> answers_;
  UniqueFd memory_;
};

}  // namespace perch
