#pragma once

#include <cstddef>

#include "artifacts/store/artifact_reader.h"
#include "base/status.h"
#include "perch/v1/artifact.pb.h"

namespace perch {

// The smallest budget that has room for a gap's marker.
inline constexpr size_t kMinExcerptBytes = 100;

// Shows stored content in at most `budget` bytes, which is at least kMinExcerptBytes: whole if it
// fits, and otherwise its head and tail around a marker that says how to fetch the gap. Terminal
// control codes are removed and credentials masked. Binary content is only named.
absl::StatusOr<v1::Projection> Project(ArtifactReader& content, size_t budget);

}  // namespace perch
