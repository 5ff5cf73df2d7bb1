// The commands that are clients of the daemon.
#pragma once

#include "supervisor/cli/command.h"

namespace perch {

Command RunCommand();
Command ListCommand();
Command ShowCommand();
Command WaitCommand();
Command LogsCommand();
Command CancelCommand();
Command CatCommand();
Command ChatCommand();
Command StatusCommand();
Command QueueCommand();
Command StopCommand();

}  // namespace perch
