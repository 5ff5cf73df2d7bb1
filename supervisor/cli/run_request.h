// From the command line of `perch run` to its request.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"
#include "perch/v1/session_service.pb.h"
#include "supervisor/cli/command.h"

namespace perch {

struct RunFlags {
  FlagValue agent;
  FlagValue model;
  bool read_only = false;
  FlagValue system;
  FlagValue system_file;
  std::vector<std::string> agent_args;
  FlagValue chat;
  FlagValue style;
  std::vector<std::string> skills;
  FlagValue profile;
  bool structured = false;

  FlagValue key;
  FlagValue cwd;
  bool worktree = false;
  FlagValue git_url;
  FlagValue subdirectory;
  bool shared = false;
  FlagValue verify;
  FlagValue path;
  bool no_fallback = false;
  FlagValue budget;
  std::vector<std::string> knowledge;

  std::vector<std::string> labels;
  FlagValue association;
  FlagValue parent;
  FlagValue priority;
  FlagValue reserve;
  std::vector<std::string> node_labels;

  FlagValue timeout;
  FlagValue stall_timeout;
  FlagValue revision;
  FlagValue max_memory;
  FlagValue max_processes;
  FlagValue max_output;
  FlagValue max_spend;

  std::vector<std::string> variables;
  // Not a flag: `cwd` is a path on another machine.
  bool is_remote = false;

  bool detach = false;
  bool quiet = false;
};

// A key is bound to its spec, so the same command line gives the same spec, and what the flags
// leave out stays unset. The prompt "-" is read from `input_fd`.
absl::StatusOr<v1::SessionSpec> MakeSpec(const RunFlags& flags, const Operands& operands,
                                         int input_fd);

// This process's variables and umask, or none for a service or a remote daemon, whose sessions have
// its home, logins and keys. Reading a umask sets it, so call this before any thread starts.
v1::Environment CallersEnvironment(const Context& context);

// Adds what --env gives: NAME=VALUE, or NAME for this process's value.
absl::Status AddVariables(const RunFlags& flags, v1::Environment& environment);

// All of `environment`.
v1::Environment ToRequestEnvironment(const Environment& environment);

}  // namespace perch
