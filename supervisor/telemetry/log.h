// The daemon's log, on stderr. It holds ids, enums, sizes and fixed words: never a key, a prompt, a
// label, a command line, a file's name or anything that an executor printed.
#pragma once

#include <initializer_list>

#include "absl/strings/string_view.h"
#include "supervisor/telemetry/literal.h"

namespace perch {

// A value is an id, an enum's name or a number. Anything that is not one short word is withheld.
// The field "cause" takes an error's message, of which only known phrases are written, such as the
// system's words for an errno: the rest may quote a file's name or a tool's output.
struct LogField {
  Literal name;
  absl::string_view value;
};
using LogFields = std::initializer_list<LogField>;

// For the lines from now on. The default is text.
void SetLogFormat(bool json);

void LogInfo(Literal event, LogFields fields = {});
void LogWarning(Literal event, LogFields fields = {});

}  // namespace perch
