// The commands that describe the others. They read `root` only when they run, so it may hold them.
#pragma once

#include "supervisor/cli/command.h"

namespace perch {

Command ManualCommand(const Command* root);
Command CompleteCommand(const Command* root);

}  // namespace perch
