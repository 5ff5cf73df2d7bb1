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
Command PutCommand();
Command CatCommand();
Command GrepCommand();
Command ProjectCommand();
Command StatCommand();
Command RefsCommand();
Command KeepCommand();
Command PurgeCommand();
Command ChatCommand();
Command StatusCommand();
Command DoctorCommand();
Command BackupCommand();
Command RestoreCommand();
Command PinCommand();
Command CanaryCommand();
Command DashboardCommand();
Command StyleCommand();
Command McpCommand();
Command QueueCommand();
Command NodeCommand();
Command DrainCommand();
Command TokenCommand();
Command ReloadCommand();
Command StopCommand();

}  // namespace perch
