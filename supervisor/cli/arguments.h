// Tells flags from operands before CLI11 sees them, because it would take a prompt such as
// "-v is ignored" for flags.
#pragma once

#include <string>
#include <vector>

#include "supervisor/cli/command.h"

namespace perch {

struct Arguments {
  // From the root to the command that was named.
  std::vector<const Command*> path;
  // Each flag, followed by its value if it takes one.
  std::vector<std::string> flags;
  Operands operands;
  // A word such as "--model=x is ignored", if one was taken for a flag.
  std::string doubtful_flag;
};

// "perch queue drain".
std::string FullName(const std::vector<const Command*>& path);

// A flag is one word that starts with a dash or two and a letter, with or without "=VALUE". A
// command's flags hold for its subcommands too, and short ones may be joined, as in "-iC3".
// "--timeout=5 is ignored", whose value cannot be the flag's, is the prompt if no other is given.
// INVALID_ARGUMENT names an unknown flag or command, with a known one if that is close, or an
// argument that is not UTF-8.
absl::StatusOr<Arguments> SplitArguments(const Command& root, std::vector<std::string> words);

// INVALID_ARGUMENT unless the arguments name a command that runs, with operands that it takes.
absl::Status CheckComplete(const Arguments& arguments);

}  // namespace perch
