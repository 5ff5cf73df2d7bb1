#pragma once

#include <vector>

#include "artifacts/projection/window.h"

namespace perch {

// For logs, and whatever is in no known format. Its picks are nearly in order. Each is in one line,
// or is a diagnostic's message with its context.
class LogProjector final : public Projector {
 public:
  absl::string_view format() const override { return "log"; }
  void Choose(const Window& window, std::vector<Pick>& picks) override;
};

}  // namespace perch
