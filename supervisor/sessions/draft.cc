#include "supervisor/sessions/draft.h"

#include "absl/strings/str_join.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"
#include "policy/path_choice.h"
#include "supervisor/sessions/request.h"
#include "supervisor/workspace/checkout.h"

namespace perch {
namespace {

std::string TitleOf(const v1::SessionSpec& spec) {
  const std::string text = spec.has_agent() ? std::string(Utf8Head(spec.agent().prompt(), 1000))
                                            : absl::StrJoin(spec.command().argv(), " ");
  return OneLine(MaskCredentials(OneLine(text, 1000)), 120);
}

absl::Status AddWorkspace(const Services& services, store::v1::SessionRecord& record) {
  const v1::SessionSpec& spec = record.session().spec();
  const v1::Workspace& workspace = spec.workspace();
  PERCH_ASSIGN_OR_RETURN(const std::string directory,
                         ResolveDirectory(workspace.has_worktree_of() ? workspace.worktree_of()
                                                                      : workspace.directory()));
  if (!IsValidUtf8(directory)) {
    return absl::FailedPreconditionError("the directory's real path is not UTF-8");
  }
  if (workspace.has_worktree_of()) {
    PERCH_ASSIGN_OR_RETURN(*record.mutable_worktree(), services.worktrees.Plan(directory));
  } else if (spec.has_agent() && spec.agent().access() != v1::ACCESS_READ_ONLY) {
    record.set_checkout(CheckoutOf(directory));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<store::v1::SessionRecord> DraftSession(const Services& services,
                                                      const std::string& tenant,
                                                      const v1::StartSessionRequest& request) {
  const Config& config = services.config;
  store::v1::SessionRecord record;
  v1::Session& session = *record.mutable_session();
  v1::SessionSpec& spec = *session.mutable_spec();
  PERCH_ASSIGN_OR_RETURN(spec, WithDefaults(request.spec(), config));
  PERCH_RETURN_IF_ERROR(AddWorkspace(services, record));
  if (!spec.parent_id().empty()) {
    const auto parent = services.journal.Find(tenant, spec.parent_id());
    if (!parent.ok()) return WithContext("the parent", parent.status());
    spec.set_parent_id(parent->session().id());
  }

  session.set_tenant(tenant);
  session.set_key(request.key());
  session.set_state(v1::SESSION_STATE_QUEUED);
  session.set_title(TitleOf(spec));
  session.set_model(spec.agent().model());
  const PathChoice path = ChoosePath(spec.path(), config.default_path);
  session.set_assigned_path(path.assigned);
  session.set_path(path.actual);
  session.set_path_reason(path.reason);

  record.set_has_environment(request.environment().ByteSizeLong() > 0);
  const double usual_reservation = spec.has_agent() ? config.budget.reserve_usd : 0;
  record.set_reservation_micros(
      ToMicros(spec.has_reserve_usd() ? spec.reserve_usd() : usual_reservation));
  return record;
}

}  // namespace perch
