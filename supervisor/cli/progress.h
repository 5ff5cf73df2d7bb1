#pragma once

#include <set>
#include <string>

#include "perch/v1/session_service.pb.h"
#include "supervisor/cli/console.h"
#include "supervisor/cli/render_event.h"
#include "supervisor/cli/text_filter.h"

namespace perch {

// Says each warning once, however often it is seen.
class WarningView {
 public:
  explicit WarningView(Console& console) : console_(console) {}

  void Show(const std::string& warning);
  // The session's own, and its fallback to Direct.
  void Show(const v1::Session& session);

 private:
  Console& console_;
  std::set<std::string> shown_;
};

// Shows a running session as text: a line for each state and event, and the executor's output.
// It is an aside, so a failure to write is ignored.
class ProgressView {
 public:
  explicit ProgressView(Console& console) : console_(console) {}

  // A terminal state is left to the result.
  void Show(const v1::Session& session);
  void Show(const v1::Event& event);
  // Shows the output that was held back, and ends its last line.
  void Finish();

 private:
  Console& console_;
  TextFilter stdout_;
  TextFilter stderr_;
  ErrorEchoes echoes_;
  std::string last_state_;
};

}  // namespace perch
