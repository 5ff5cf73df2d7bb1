// Reading a backup, with no daemon. Errors of the file are those of BackupFileReader.
#pragma once

#include "base/status.h"
#include "perch/v1/backup_service.pb.h"
#include "policy/home.h"

namespace perch {

// Reads all of the backup in `fd` against its checksums, and writes nothing.
absl::StatusOr<v1::BackupSummary> CheckBackup(int fd);

// Makes the store of `home` from the backup in `fd`, with every session that could still launch
// marked LOST. FAILED_PRECONDITION if the home has a daemon or a store. On OK the store survives
// power loss, and after an error there is none. After a crash no daemon starts until a restore has
// finished.
absl::StatusOr<v1::RestoreReport> RestoreBackup(int fd, const Home& home);

}  // namespace perch
