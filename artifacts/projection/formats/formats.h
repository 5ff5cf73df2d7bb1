#pragma once

#include <memory>

#include "artifacts/projection/formats/file_index.h"
#include "artifacts/projection/window.h"

namespace perch {

// The projector for a text that is all in one known format, judged by its first window. Null for a
// log, or anything else that the ranker should take.
// That of a diff adds to `files`, which must outlive it.
std::unique_ptr<Projector> RecogniseFormat(const Window& first, FileIndex& files);

}  // namespace perch
