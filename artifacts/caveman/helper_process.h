#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "base/unique_fd.h"
#include "base/verified_program.h"

namespace perch {

// One run of Caveman's helper, which exchanges lines over its stdin and stdout. Its stderr is
// dropped, since it may quote the content. The process must ignore SIGPIPE.
class HelperProcess {
 public:
  struct Limits {
    // For the whole run. Past it, every call is DEADLINE_EXCEEDED.
    absl::Time deadline;
    // Of all it writes. Past it, every call is OUT_OF_RANGE.
    size_t output_bytes;
  };

  // Starts `program` with a cleared environment, in a new private directory under `scratch`. It
  // uses the originals in `proxy_home` if that is given, and otherwise keeps none.
  static absl::StatusOr<std::unique_ptr<HelperProcess>> Start(const VerifiedProgram& program,
                                                              const std::string& scratch,
                                                              Limits limits,
                                                              const std::string& proxy_home = "");
  // Kills the helper and what it started, and removes the directory.
  ~HelperProcess();

  absl::Status Write(absl::string_view bytes);
  // The next line, without its line feed.
  absl::StatusOr<std::string> ReadLine();

 private:
  HelperProcess(std::string directory, Limits limits);

  // Waits for the helper, then takes what it wrote and gives it what it accepts of `unsent`.
  absl::Status Exchange(absl::string_view& unsent);
  absl::Status Receive();
  absl::Status WhyItEnded() const;
  void KillAll() const;

  const std::string directory_;
  const Limits limits_;
  const uint64_t start_ticks_;
  pid_t pid_ = 0;
  UniqueFd exited_;
  UniqueFd input_;
  UniqueFd output_;
  std::string received_;
  size_t line_start_ = 0;
};

// Ends the helpers that a killed process left under `scratch`, and removes that.
absl::Status RemoveAbandonedHelpers(const std::string& scratch);

}  // namespace perch
