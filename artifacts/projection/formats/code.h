// What a line of source code is, in Go, Python, shell, TypeScript, C, C++, Rust or Java.
#pragma once

#include "absl/strings/string_view.h"

namespace perch::formats {

// It starts a function, method, type or macro.
bool IsDefinition(absl::string_view line);

bool IsComment(absl::string_view line);
bool IsImport(absl::string_view line);

// It has a mark that asks for attention, such as FIXME, or is a merge conflict's marker.
bool IsMarked(absl::string_view line);

// A lock file, a build product or a vendored copy, by its name.
bool IsGeneratedPath(absl::string_view path);

}  // namespace perch::formats
