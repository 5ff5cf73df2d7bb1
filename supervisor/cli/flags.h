// Parses the command line. CLI11 stays behind this header.
#pragma once

#include <string>
#include <vector>

#include "supervisor/cli/command.h"

namespace perch {

struct CommandLine {
  // Null if the help or the version was asked for, which is then in `text`.
  const Command* command = nullptr;
  Operands operands;
  std::string text;
};

// Finds the command that `words` name, and stores each flag that was given in its target.
absl::StatusOr<CommandLine> ParseCommandLine(const Command& root,
                                             const std::vector<std::string>& words);

}  // namespace perch
