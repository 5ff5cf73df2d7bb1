#include "supervisor/cli/commands/canary_check.h"
#include "supervisor/cli/commands/commands.h"

namespace perch {

Command CanaryCommand() {
  return {
      .name = "canary",
      .summary = "Find out whether a path is safe, and really cheaper",
      .examples = {"perch canary check"},
      .subcommands = {CanaryCheckCommand()},
  };
}

}  // namespace perch
