// One small task for a real agent, through the user's own daemon.

#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "supervisor/canary/check/checks.h"

namespace perch {
namespace {

constexpr char kLivePrompt[] =
    "This is a smoke test. Run the shell command `cp word.txt copy.txt` in the working directory, "
    "do nothing else, and reply with the one word: Done";
constexpr absl::Duration kLiveTimeout = absl::Minutes(3);
// Also covers the queue and a proxy's start.
constexpr absl::Duration kLivePatience = absl::Minutes(8);
constexpr absl::Duration kCancelPatience = absl::Seconds(30);

// A session that is given up is cancelled, so that it spends no more.
absl::StatusOr<v1::Session> RunLiveSession(const LiveUser& user, const v1::SessionSpec& spec,
                                           v1::CheckResult& result) {
  v1::StartSessionRequest request;
  request.set_tenant(user.tenant);
  request.set_key("canary-check-" + RandomId());
  *request.mutable_spec() = spec;
  *request.mutable_environment() = user.environment;
  PERCH_ASSIGN_OR_RETURN(const v1::StartSessionResponse started, user.client.Call(request));
  const std::string& id = started.session().id();
  result.set_session_id(id);
  absl::StatusOr<v1::Session> session =
      AwaitSessionEnd(user.client, user.tenant, id, kLivePatience);
  if (session.ok()) return session;

  v1::CancelSessionRequest cancel;
  cancel.set_tenant(user.tenant);
  cancel.set_id(id);
  v1::WaitSessionRequest wait;
  wait.set_tenant(user.tenant);
  wait.set_id(id);
  *wait.mutable_timeout() = ToProto(kCancelPatience);
  if (user.client.Call(cancel).ok()) user.client.Call(wait).IgnoreError();
  return session;
}

// Either way the provider has not been called.
bool CannotHaveSpendLimit(const v1::Session& session) {
  if (session.exit_reason() == v1::EXIT_REASON_SPEND_LIMIT) return session.traffic().calls() == 0;
  return session.exit_reason() == v1::EXIT_REASON_PATH_UNAVAILABLE &&
         session.spec().path() == v1::PATH_DIRECT;
}

absl::Status RequireSmokeIsDone(const v1::Session& session, const std::string& directory,
                                const std::string& word) {
  PERCH_RETURN_IF_ERROR(RequireEnd(session));
  PERCH_RETURN_IF_ERROR(RequirePath(session, session.spec().path()));
  PERCH_RETURN_IF_ERROR(Require(ReadFile(JoinPath(directory, "copy.txt"), 100).value_or("") == word,
                                "the agent did not copy the file"));
  PERCH_RETURN_IF_ERROR(Require(session.traffic().effect() != v1::PROXY_EFFECT_BYPASSED,
                                "none of the agent's requests reached the proxy"));
  return Require(session.usage().basis() == v1::USAGE_BASIS_REPORTED,
                 "the session has no reported usage");
}

// An error is why it is blocked.
absl::Status RunSmoke(const LiveUser& user, const std::string& directory, v1::CheckResult& result) {
  const std::string word = RandomId() + "\n";
  PERCH_RETURN_IF_ERROR(WriteFile(JoinPath(directory, "word.txt"), word));
  v1::SessionSpec spec;
  spec.mutable_agent()->set_name(result.name());
  spec.mutable_agent()->set_prompt(kLivePrompt);
  spec.mutable_workspace()->set_directory(directory);
  spec.set_path(result.path());
  spec.set_forbid_fallback(true);
  (*spec.mutable_labels())["canary"] = "check";
  *spec.mutable_limits()->mutable_timeout() = ToProto(kLiveTimeout);
  spec.mutable_limits()->set_spend_usd(kLiveSpendLimitUsd);
  PERCH_ASSIGN_OR_RETURN(v1::Session session, RunLiveSession(user, spec, result));
  const bool unlimited = CannotHaveSpendLimit(session);
  if (unlimited) {
    spec.mutable_limits()->clear_spend_usd();
    PERCH_ASSIGN_OR_RETURN(session, RunLiveSession(user, spec, result));
  }
  if (session.state() == v1::SESSION_STATE_BLOCKED ||
      session.exit_reason() == v1::EXIT_REASON_RATE_LIMITED) {
    return absl::UnavailableError(
        absl::StrCat(NameInWords(v1::ExitReason_Name(session.exit_reason()), "EXIT_REASON_"), ": ",
                     session.exit_detail()));
  }

  const absl::Status done = RequireSmokeIsDone(session, directory, word);
  const v1::Usage& usage = session.usage();
  result.set_status(done.ok() ? v1::CHECK_STATUS_PASS : v1::CHECK_STATUS_FAIL);
  result.set_detail(
      !done.ok() ? std::string(done.message())
                 : absl::StrCat(session.model().empty() ? "it" : session.model(), " used ",
                                usage.input_tokens() + usage.cache_read_tokens() +
                                    usage.cache_write_tokens() + usage.output_tokens(),
                                " tokens (reported)", unlimited ? "; no spend limit works" : "",
                                session.traffic().one_sided() ? "; the route is one-sided" : ""));
  return absl::OkStatus();
}

}  // namespace

void RunLiveSmoke(const LiveUser& user, const std::string& directory, v1::CheckResult& result) {
  const absl::Status ran = RunSmoke(user, directory, result);
  if (ran.ok()) return;
  result.set_status(v1::CHECK_STATUS_BLOCKED);
  result.set_detail(std::string(ran.message()));
}

}  // namespace perch
