// The subcommands of `perch style` that work on local files, and need no daemon.
#pragma once

#include "supervisor/cli/command.h"

namespace perch {

Command StyleCompressCommand();
Command StyleImportCommand();

}  // namespace perch
