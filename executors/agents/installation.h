#pragma once

#include <memory>
#include <string>

#include "base/environment.h"
#include "policy/agent.h"

namespace perch {

// What perch has learned about installed agent CLIs. Safe to call from any thread.
class Installations {
 public:
  Installations();
  ~Installations();

  // Makes the CLI at `program` ready for launches with `environment`, and returns its version, such
  // as "0.177.3", or "" if it does not tell. It may run the CLI, without credentials and never with
  // a prompt, and so block for seconds; it does that once for each build of a program, and
  // each user that a thread acts as.
  std::string Prepare(Agent agent, const std::string& program, const Environment& environment);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace perch
