#include "supervisor/cli/progress.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_traffic.h"

namespace perch {

void WarningView::Show(const std::string& warning) {
  if (shown_.insert(warning).second) console_.Note("warning: " + warning);
}

void WarningView::Show(const v1::Session& session) {
  for (const std::string& warning : WarningsOf(session)) Show(warning);
}

void ProgressView::Show(const v1::Session& session) {
  if (HasEnded(session)) return;
  std::string state = RenderState(session, console_.style());
  if (state == last_state_) return;
  console_.Line(absl::StrCat("session ", StripControlCodes(session.id()), " ", state));
  last_state_ = std::move(state);
}

void ProgressView::Show(const v1::Event& event) {
  if (event.has_output()) {
    TextFilter& filter = event.output().stream() == v1::OUTPUT_STREAM_STDERR ? stderr_ : stdout_;
    console_.Write(filter.Push(event.output().data())).IgnoreError();
    return;
  }
  if (echoes_.IsEcho(event)) return;
  const std::string line = RenderEventBriefly(event, console_.style());
  if (!line.empty()) console_.Line(line);
}

void ProgressView::Finish() {
  console_.Write(stdout_.Finish() + stderr_.Finish()).IgnoreError();
  console_.EndLine();
}

}  // namespace perch
