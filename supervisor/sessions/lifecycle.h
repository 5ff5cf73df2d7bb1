// A session's states, and what moves it between them.
//
//   QUEUED   -> STARTING    the scheduler admits it
//   STARTING -> RUNNING     its keeper has made the start marker durable
//   any      -> terminal    no keeper holds its directory, and OnKeeperGone says that it is over
//   BLOCKED  -> QUEUED      it never launched, and the same request came again under its key
//
// No other transition exists. In particular a session never ends while it has a keeper.
#pragma once

#include <string>

#include "perch/v1/session.pb.h"

namespace perch {

inline bool IsTerminal(v1::SessionState state) {
  return state != v1::SESSION_STATE_QUEUED && state != v1::SESSION_STATE_STARTING &&
         state != v1::SESSION_STATE_RUNNING && state != v1::SESSION_STATE_UNREACHABLE;
}

// Not after a cancel, which a late retry of the request would otherwise undo.
inline bool MayResubmit(const v1::Session& session) {
  return session.state() == v1::SESSION_STATE_BLOCKED && !session.launched();
}

// The agent's name, or "command".
inline std::string ExecutorName(const v1::SessionSpec& spec) {
  return spec.has_agent() ? spec.agent().name() : "command";
}

// What the daemon knows of an unfinished session once it holds the directory's lock.
struct Findings {
  v1::SessionState state = v1::SESSION_STATE_QUEUED;
  bool has_exit_file = false;
  bool has_start_marker = false;
  bool cancel_requested = false;
  // The daemon has decided against a launch, for instance because the program is missing.
  bool refused = false;
  // The request had an environment, and the daemon has it.
  bool holds_environment = false;
  // The request had an environment, and nobody has it.
  bool environment_lost = false;
  // Keepers that ended before they launched anything.
  int failed_keepers = 0;
};

enum class NextStep {
  kWait,
  kSpawnKeeper,
  kSeal,
  // Kill leftovers, then seal what there is.
  kDeclareLost,
  // These four end a session that provably never launched.
  kEndCancelled,
  kEndRefused,
  kEndEnvironmentLost,
  kEndKeeperFailed,
};

// Every step is safe to repeat after a crash.
NextStep OnKeeperGone(const Findings& findings);

}  // namespace perch
