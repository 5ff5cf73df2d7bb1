#pragma once

#include <string>
#include <vector>

#include "base/process.h"

namespace perch {

// Runs the machine's git, with hooks off, as whom the thread acts. Safe to call from any thread.
class Git {
 public:
  explicit Git(Environment environment);

  // A git that uses `git_directory`, wherever it runs.
  Git BoundTo(const std::string& git_directory) const;

  // Any program in `directory`, with the environment that git gets.
  absl::StatusOr<Program> Prepare(const std::string& directory,
                                  std::vector<std::string> argv) const;

  // Returns stdout, unless `output_fd` takes it. A non-zero exit is FAILED_PRECONDITION, with git's
  // own words.
  absl::StatusOr<std::string> Run(const std::string& directory, std::vector<std::string> arguments,
                                  int output_fd = -1) const;
  // For output of one line, without its line feed.
  absl::StatusOr<std::string> Line(const std::string& directory,
                                   std::vector<std::string> arguments) const;

 private:
  Environment environment_;
};

// Runs a prepared program as Git::Run does.
absl::StatusOr<std::string> RunTool(const Program& program, RunOptions options = {});

}  // namespace perch
