// What lets a check leave nothing behind.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "base/process_table.h"
#include "base/status.h"

namespace perch {

// While this exists, SIGINT, SIGTERM and SIGHUP are only noted. Its destructor puts the earlier
// handlers back and raises the signal that came. There may be one at a time.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  // CANCELLED once a signal has come.
  static absl::Status Check();
  // Readable once a signal has come.
  static int fd();
};

// Asks `holds` until it gives true or an error, a signal comes, or `patience` is over.
absl::Status AwaitCondition(absl::string_view what, absl::Duration patience,
                            absl::FunctionRef<absl::StatusOr<bool>()> holds);

// A new private directory in which programs may run: in TMPDIR if that will do, or else in /tmp.
absl::StatusOr<std::string> MakeScratchDirectory();

// The running processes whose TMPDIR lies in `directory`. All that a check starts gets one in its
// scratch directory, so this also finds those that were orphaned, and never anyone else's.
std::vector<ProcessInfo> ProcessesUnder(const std::string& directory);
// Returns once they have all ended. The caller reaps those that are its children.
void KillProcessesUnder(const std::string& directory);
// A list in /proc, such as "environ" or "cmdline". Empty if the process is gone.
std::string ReadProcessFile(pid_t pid, absl::string_view name);

// The regular files in `directory` and below, following no link.
std::vector<std::string> FilesUnder(const std::string& directory);

}  // namespace perch
