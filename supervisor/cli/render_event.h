// A session's events as text that is safe to show on a terminal.
#pragma once

#include <string>

#include "perch/v1/event.pb.h"
#include "supervisor/cli/format.h"

namespace perch {

// One short line without a line feed. Empty for output, and for what is not worth a line.
std::string RenderEventBriefly(const v1::Event& event, Style style);
// The same with messages and tool output in full, on as many lines as they need.
std::string RenderEvent(const v1::Event& event, Style style);

// Parts of both events and results. A path is left as it is, for a Table to make safe.
std::string RenderUsage(const v1::Usage& usage);
std::string RenderFileChange(const v1::FileChange& change);

// Spots an error that only repeats the event before it. Codex reports its last one twice.
class ErrorEchoes {
 public:
  // Takes each event in turn.
  bool IsEcho(const v1::Event& event);

 private:
  std::string last_error_;
};

}  // namespace perch
