// One check's throw-away perch: a home, its daemon and a scripted provider.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "perch/v1/session.pb.h"
#include "policy/config.h"
#include "policy/home.h"
#include "supervisor/canary/check/wire.h"
#include "supervisor/client/client.h"

namespace perch {

inline constexpr char kSaysDone[] = R"([{"text": "Done."}])";

// What the rigs of one layer and path share.
struct RigSetting {
  // The running `perch`, with the fakes beside it.
  std::string perch;
  v1::Path path = v1::PATH_DIRECT;
  // The user's proxies, and their pin cache. Without them, fakes stand in.
  std::optional<PathsConfig> pinned;
  std::string pin_cache;
};

// A running command that does nothing, so that the check can use its gateway in its place.
struct HeldSession {
  // What stands for "/v1".
  const std::string& ApiUrl(ModelApi api) const {
    return api == ModelApi::kMessages ? anthropic_url : openai_url;
  }

  std::string id;
  std::string anthropic_url;
  std::string openai_url;
  std::string mcp_url;
  std::string mcp_token;
};

// Nothing that it starts has any of the user's variables but PATH and those that loaders and
// sanitizers need. The destructor ends all of that, and leaves the directory to the caller.
class Rig {
 public:
  // `setting` must outlive this. `directory` is new, and in a scratch directory.
  Rig(const RigSetting& setting, std::string directory);
  ~Rig();

  // `replies` is the provider's script, and `more_config` is added to config.toml.
  absl::Status Start(absl::string_view replies = kSaysDone, absl::string_view more_config = "");
  // Whether Start succeeded.
  bool started() const { return started_; }
  absl::Status KillDaemonAndStartAnother();
  // Pins another program as this path's proxy, for the sessions from now on.
  absl::Status Repin(const Pin& pin);

  v1::Path path() const { return setting_.path; }
  bool is_pinned() const { return setting_.pinned.has_value(); }
  const PathsConfig& paths() const { return paths_; }
  const Home& home() const { return home_; }
  const std::string& directory() const { return directory_; }
  // Where sessions work.
  std::string InWorkspace(absl::string_view name) const;
  std::string ProgramPath(absl::string_view name) const;
  // For any one step, a proxy's start included.
  absl::Duration patience() const;
  Client& client() { return client_; }
  ScriptedProvider& provider() { return provider_; }

  // These run on the rig's path, with no fallback. `steps` is the fake agent's script.
  v1::SessionSpec AgentSpec(const std::string& steps, const std::string& agent = "claude") const;
  v1::SessionSpec ShellSpec(const std::string& command) const;

  absl::StatusOr<v1::StartSessionResponse> Submit(const v1::SessionSpec& spec,
                                                  const std::string& key);
  // Returns the id.
  absl::StatusOr<std::string> Launch(const v1::SessionSpec& spec);
  absl::StatusOr<v1::Session> Get(const std::string& id);
  absl::StatusOr<v1::Session> Wait(const std::string& id);
  absl::StatusOr<v1::Session> Run(const v1::SessionSpec& spec);
  absl::StatusOr<v1::Session> CancelAndWait(const std::string& id);
  // Waits until the workspace has the file. It is an error if the session ends first.
  absl::Status AwaitFile(const std::string& id, absl::string_view name);
  absl::StatusOr<std::string> Read(const v1::ArtifactRef& artifact);

  // `spec` gives all but the command.
  absl::StatusOr<HeldSession> Hold(v1::SessionSpec spec);
  // Lets it end, and is an error unless it succeeded.
  absl::StatusOr<v1::Session> Release(const HeldSession& held);
  // The JSON-RPC response to a call at its gateway. `arguments` is a JSON object.
  absl::StatusOr<std::string> CallTool(const HeldSession& held, const std::string& tool,
                                       absl::string_view arguments = "{}") const;

  // How many times a fake agent has started.
  size_t AgentLaunches() const;
  // Every start of a fake proxy, and all that was sent to it. Empty for a pinned one.
  std::string FakeProxyRecord() const;

 private:
  absl::Status InstallFakeProxy();
  absl::Status WriteConfig() const;
  absl::Status StartDaemon();
  void KillDaemon();
  Environment Variables() const;
  v1::SessionSpec BareSpec() const;

  const RigSetting& setting_;
  const std::string directory_;
  const Home home_;
  PathsConfig paths_;
  std::string more_config_;
  ScriptedProvider provider_;
  pid_t daemon_ = 0;
  Client client_;
  bool started_ = false;
  // Gets the check out of a call that a stuck daemon never answers.
  std::jthread watchdog_;
};

// A shell command that waits until the workspace has the file `name`.
std::string AwaitFileCommand(absl::string_view name);

// "rate limited" for EXIT_REASON_RATE_LIMITED, given `prefix` "EXIT_REASON_".
std::string NameInWords(absl::string_view name, absl::string_view prefix);
// Such as "failed (proxy died): the proxy exited with code 1".
std::string DescribeEnd(const v1::Session& session);

// These are OK, or else say what was found instead.
absl::Status Require(bool holds, absl::string_view otherwise);
absl::Status RequireEnd(const v1::Session& session,
                        v1::SessionState state = v1::SESSION_STATE_SUCCEEDED,
                        v1::ExitReason reason = v1::EXIT_REASON_COMPLETED);
absl::Status RequirePath(const v1::Session& session, v1::Path path,
                         v1::PathReason reason = v1::PATH_REASON_REQUESTED);
// That it names bytes of this size and digest.
absl::Status RequireRef(absl::string_view what, const v1::ArtifactRef& artifact,
                        absl::string_view bytes);

// Returns the session once it has ended.
absl::StatusOr<v1::Session> AwaitSessionEnd(Client& client, const std::string& tenant,
                                            const std::string& id, absl::Duration patience);

}  // namespace perch
