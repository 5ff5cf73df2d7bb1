#include "supervisor/sessions/draft.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"
#include "policy/path_choice.h"
#include "supervisor/access/start_policy.h"
#include "supervisor/canary/canaries.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/request.h"
#include "supervisor/sessions/session_repository.h"
#include "supervisor/sessions/session_style.h"
#include "supervisor/sessions/session_user.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

// As a person would type it.
void AppendArgument(std::string* line, const std::string& argument) {
  const bool plain = !argument.empty() && argument.find_first_of(" \t\n;|&") == std::string::npos;
  line->append(plain ? argument : "'" + argument + "'");
}

std::string TitleOf(const v1::SessionSpec& spec) {
  const std::string text = spec.has_agent()
                               ? std::string(Utf8Head(spec.agent().prompt(), 1000))
                               : absl::StrJoin(spec.command().argv(), " ", AppendArgument);
  return OneLine(MaskCredentials(OneLine(text, 1000)), 120);
}

absl::Status AddWorkspace(const Services& services, const std::string& tenant,
                          store::v1::SessionRecord& record) {
  const v1::SessionSpec& spec = record.session().spec();
  const v1::Workspace& workspace = spec.workspace();
  if (!record.user_fault().empty()) return absl::OkStatus();
  if (workspace.has_git_url()) return DraftRepository(services.home, tenant, record);
  PERCH_ASSIGN_OR_RETURN(const std::string directory,
                         ResolveDirectory(workspace.has_worktree_of() ? workspace.worktree_of()
                                                                      : workspace.directory()));
  if (!IsValidUtf8(directory)) {
    return absl::FailedPreconditionError("the directory's real path is not UTF-8");
  }
  if (workspace.has_worktree_of()) {
    PERCH_ASSIGN_OR_RETURN(*record.mutable_worktree(),
                           services.worktrees.Plan(directory, workspace.revision()));
  } else if (spec.has_agent() && spec.agent().access() != v1::ACCESS_READ_ONLY) {
    record.set_checkout(CheckoutOf(directory));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Session> FindParent(const Services& services, const std::string& tenant,
                                       const std::string& id) {
  if (services.cluster != nullptr) return services.cluster->FindSession(tenant, id);
  PERCH_ASSIGN_OR_RETURN(const store::v1::SessionRecord record, services.journal.Find(tenant, id));
  return record.session();
}

absl::StatusOr<store::v1::SessionRecord> DraftSession(const Services& services,
                                                      const Caller& caller,
                                                      const v1::StartSessionRequest& request,
                                                      std::optional<Purposes>& parent_purposes) {
  const Config& config = services.config();
  const std::string& tenant = caller.tenant;
  store::v1::SessionRecord record;
  v1::Session& session = *record.mutable_session();
  v1::SessionSpec& spec = *session.mutable_spec();
  spec = request.spec();
  PERCH_RETURN_IF_ERROR(ApplyTrial(CanaryStore(*services.database), tenant, spec));
  PERCH_ASSIGN_OR_RETURN(spec, WithDefaults(std::move(spec), config));
  DraftUser(config, services.home, tenant, record);
  {
    // Its directories are seen as its user sees them. The store is out of reach meanwhile.
    PERCH_ASSIGN_OR_RETURN(const ActingAs acting, ActAs(record.user()));
    if (caller.token)
      PERCH_RETURN_IF_ERROR(CheckMayStart(config, tenant, spec, request.environment()));
    PERCH_RETURN_IF_ERROR(DraftStyle(services, record));
    PERCH_RETURN_IF_ERROR(AddWorkspace(services, tenant, record));
    if (caller.token && record.has_worktree()) {
      PERCH_RETURN_IF_ERROR(
          CheckMayBranchFrom(config, tenant, services.worktrees, record.worktree()));
    }
  }
  if (!spec.parent_id().empty()) {
    const absl::StatusOr<v1::Session> parent = FindParent(services, tenant, spec.parent_id());
    if (!parent.ok()) return WithContext("the parent", parent.status());
    spec.set_parent_id(parent->id());
    parent_purposes = SelectedPurposes(*parent);
  }
  if (services.cluster == nullptr && !spec.node_labels().empty()) {
    return absl::FailedPreconditionError("node labels need a cluster, and this daemon is in none");
  }

  session.set_node(config.cluster.name);
  session.set_tenant(tenant);
  session.set_caller(caller.name());
  session.set_key(request.key());
  session.set_state(v1::SESSION_STATE_QUEUED);
  session.set_title(TitleOf(spec));
  session.set_model(spec.agent().model());
  AssignPath(config.paths, session);
  PERCH_RETURN_IF_ERROR(SelectSources(config.knowledge, session));
  *record.mutable_limits() = LimitsOf(spec, config.limits);

  for (const auto& [name, source] : config.knowledge) {
    if (!source.token_variable.empty()) record.add_token_variables(source.token_variable);
  }
  record.set_has_environment(request.environment().ByteSizeLong() > 0);
  // A caller cannot slip under the budget by reserving nothing for a model that has no price.
  const double least = spec.has_agent() ? config.budget.reserve_usd : 0;
  record.set_reservation_micros(ToMicros(std::max(spec.reserve_usd(), least)));
  if (record.sets_style() != v1::STYLE_LEVEL_UNSPECIFIED) {
    // It launches nothing, so it holds nothing.
    record.clear_checkout();
    record.clear_reservation_micros();
    record.clear_has_environment();
    session.clear_knowledge();
  }
  return record;
}

}  // namespace

absl::StatusOr<Submission> DraftSubmission(const Services& services, const Caller& caller,
                                           const v1::StartSessionRequest& request) {
  PERCH_RETURN_IF_ERROR(ValidateRequest(request));
  std::optional<Purposes> parent_purposes;
  auto draft = DraftSession(services, caller, request, parent_purposes);
  Submission submission{caller.tenant, HashSpec(request.spec()), std::move(draft),
                        caller.is_operator() ? services.Warnings() : std::vector<std::string>(),
                        std::move(parent_purposes)};
  if (submission.draft.ok() && submission.draft->has_worktree() &&
      request.spec().workspace().has_worktree_of() &&
      request.spec().workspace().revision().empty() &&
      services.worktrees.SourceIsDirty(submission.draft->worktree())) {
    submission.warnings.emplace_back(
        "the checkout has uncommitted changes, which the worktree does not get");
  }
  return submission;
}

}  // namespace perch
