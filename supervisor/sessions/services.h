#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "artifacts/projection/compressor.h"
#include "artifacts/store/artifact_store.h"
#include "base/database.h"
#include "base/environment.h"
#include "base/event_loop.h"
#include "executors/agents/installation.h"
#include "executors/keeper/session_directory.h"
#include "policy/config.h"
#include "policy/home.h"
#include "policy/style/style_texts.h"
#include "supervisor/access/gate.h"
#include "supervisor/access/server_identity.h"
#include "supervisor/sessions/journal.h"
#include "supervisor/workspace/worktrees.h"

namespace perch {

class ClusterLink;

// Reads tokens or canaries, and gives its one change to the writer.
using SharedChange = std::function<absl::Status(const BatchWriter&)>;
// The names of the nodes that may not have heard of such a change.
using Unaware = std::vector<std::string>;
using ChangeDone = std::function<void(const absl::StatusOr<Unaware>&)>;

// What the parts of one daemon share. Every member is constant or safe to use from any thread.
class Services {
  struct Settings {
    Config config;
    std::vector<std::string> needs_restart;
    StyleTexts style_texts{config.style};
  };
  // Every one that was ever in force, since tasks hold references. First, since members read them.
  std::list<Settings> all_settings_;
  std::atomic<const Settings*> settings_;

 public:
  // The caller holds the home's lock.
  static absl::StatusOr<std::unique_ptr<Services>> Open(const Home& home, Config config);

  // Lets running tasks finish, and runs no more.
  void Stop();

  SessionDirectory DirectoryOf(const std::string& session_id) const {
    return SessionDirectory(JoinPath(home.sessions(), session_id));
  }

  // OK if the store can take new work, and otherwise why not.
  absl::Status CheckStore() const;

  // RESOURCE_EXHAUSTED if the tenant has no room for `more_bytes`, besides all that it has stored
  // and is storing.
  absl::Status CheckQuota(const std::string& tenant, uint64_t more_bytes) const;

  // `config().paths`, with the programs and digests that the file has now.
  PathsConfig CurrentPaths() const;

  // Runs `change` where no other can come between its reading and its writing, and then `done`.
  void ChangeShared(SharedChange change, ChangeDone done);

  // What whoever uses this daemon should know.
  std::vector<std::string> Warnings() const;

  // Puts the file's config in force, and returns the settings that must wait for a restart. After
  // an error the old one stays.
  absl::StatusOr<std::vector<std::string>> ReloadConfig();

  // Those in force. A reference outlasts a reload, and goes on showing the old ones.
  const Config& config() const { return settings_.load()->config; }
  const StyleTexts& style_texts() const { return settings_.load()->style_texts; }

  const Home home;
  // The daemon's own.
  const Environment environment = CurrentEnvironment();
  const std::unique_ptr<Database> database;
  const Journal journal{*database};
  // Whoever has the services may write to it, as to the database.
  mutable ArtifactStore artifacts{*database, home.artifacts()};
  const Worktrees worktrees;
  TokenRegistry tokens{*database};
  // For the calls of clients.
  const Gate front_gate{tokens, [this] { return config().call_limits; }};
  // For the handlers. In a cluster they get only calls that some node's front has admitted.
  const Gate gate = config().cluster.is_on() ? Gate(tokens) : front_gate;
  ServerIdentity identity{home.tls()};
  Installations installations;
  // Null for the native projector.
  std::unique_ptr<Compressor> compressor;

  // Null on a single machine.
  ClusterLink* cluster = nullptr;

  std::string keeper_program;
  // Where sessions' cgroups go. Empty if they get none.
  std::string cgroup_parent;
  v1::Containment containment = v1::CONTAINMENT_PROCESS_TREE;

  // Owns all state of unfinished sessions.
  EventLoop loop;
  // Apart, so that a long checkout or a large seal holds up no read, and neither holds up the
  // other.
  WorkerPool reads{4};
  WorkerPool launches{8};
  WorkerPool results{8};
  WorkerPool projections{4};
  WorkerPool searches{4};

 private:
  Services(const Home& home, Config config, std::unique_ptr<Database> database);

  absl::Status FindContainment();
  std::vector<std::string> WarningsOnConfigFile() const;

  mutable std::mutex reload_mutex_;
  // Why the last reload refused the certificate of a valid config, and that config's text.
  absl::Status refusal_;
  std::string refused_text_;
};

}  // namespace perch
