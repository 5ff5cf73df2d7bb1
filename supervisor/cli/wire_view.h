// `perch show --wire`.
#pragma once

#include <functional>
#include <string>

#include "perch/v1/session.pb.h"
#include "supervisor/cli/console.h"

namespace perch {

// Hands an artifact to `receive` piece by piece, for as long as that returns true.
using PieceReceiver = std::function<absl::StatusOr<bool>(absl::string_view piece)>;
using ArtifactSource =
    std::function<absl::Status(const std::string& ref, const PieceReceiver& receive)>;

// The summary, each rewrite and a violation's evidence. It holds one rewrite at a time.
absl::Status WriteWireText(const v1::Session& session, const ArtifactSource& read, Console& out);

// The session and then each rewrite, a line each. Text that has no credential in it stays exact.
absl::Status WriteWireJson(const v1::Session& session, const ArtifactSource& read, Console& out);

}  // namespace perch
