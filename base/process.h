// Creating processes. Safe to call from any thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/environment.h"
#include "base/status.h"

namespace perch {

struct Program {
  // argv[0] is the path of the program.
  std::vector<std::string> argv;
  Environment environment;
  std::string directory = "/";
};

// Finds `name` as a shell in `directory` would, given PATH=`search_path`, and returns its absolute
// path. NOT_FOUND says why there is no such executable file.
absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& search_path,
                                        const std::string& directory);

// The path of the running program.
absl::StatusOr<std::string> OwnProgramPath();

// Starts `program` in a Unix session of its own, with default signal handling. `descriptors[i]`
// becomes its descriptor i, where -1 stands for /dev/null, and it inherits no others. The caller
// reaps it. It gets no ambient capability, and runs as the user that the thread acts as, if any:
// see base/unix_user.h.
absl::StatusOr<pid_t> Spawn(const Program& program, const std::vector<int>& descriptors);

// Waits for a child that is becoming another user to exec or to write to `failure`, a pipe. False
// if it takes so long that this user may have stopped it, and it is best treated as running.
bool AwaitExecOfUser(int failure);

struct RunOptions {
  absl::Duration timeout = absl::Minutes(1);
  std::string input;
  // If set, stdout goes here and not to `Finished::output`.
  int output_fd = -1;
};

struct Finished {
  // As a shell reports it: 128 plus the signal, if one ended the program.
  int exit_code = 0;
  std::string output;
  std::string errors;
};

// Runs `program` to its end. DEADLINE_EXCEEDED after the timeout, with its process group killed.
absl::StatusOr<Finished> RunProgram(const Program& program, const RunOptions& options = {});

// A null-terminated array for exec that points into `strings`.
template <typename Strings>
std::vector<char*> ExecArray(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace perch
