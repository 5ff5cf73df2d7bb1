// A command of the CLI, as plain data. To add one, write a function in commands/ that returns it,
// and list that in main.cc.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"
#include "supervisor/cli/exit_code.h"

namespace perch {

struct Context;

// The value of a flag that may be absent. If the flag is given twice, the last one counts.
using FlagValue = std::optional<std::string>;

// The value name of a flag that means "true" when it stands alone, and takes a value only after
// "=".
inline constexpr char kOptionalBool[] = "[=BOOL]";

struct Flag {
  // "--follow", or "-f,--follow".
  std::string names;
  // What the help calls its value. Empty for a switch. See also kOptionalBool.
  std::string value_name;
  std::string help;
  // Where it is stored. `Command::run` keeps that alive.
  std::variant<bool*, FlagValue*, std::vector<std::string>*> target;
};

// The arguments that are neither a command's name nor flags.
struct Operands {
  std::vector<std::string> words;
  // How many of `words` came before "--", if there was one.
  std::optional<size_t> separator;
};

struct Command {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  std::string name;
  std::string summary;
  // The operands as the help shows them.
  std::string usage;
  size_t min_operands = 0;
  size_t max_operands = 0;
  // Its operands are a prompt or a command line, and so may look like flags.
  bool takes_prompt = false;
  std::vector<Flag> flags;
  std::vector<std::string> examples;
  // A command has either `subcommands` or `run`.
  std::vector<Command> subcommands;
  std::function<absl::StatusOr<ExitCode>(Context&)> run;
};

}  // namespace perch
