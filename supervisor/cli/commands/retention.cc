// keep and purge.
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/units.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render_artifact.h"

namespace perch {
namespace {

struct PurgeFlags {
  FlagValue owner;
  FlagValue session;
  FlagValue older_than;
  bool all = false;
  bool dry_run = false;
};

absl::StatusOr<ExitCode> Keep(bool release, Context& context) {
  auto request = context.NewRequest<v1::PinArtifactRequest>();
  request.set_ref(context.operands.words[0]);
  request.set_pinned(!release);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  const v1::Artifact& artifact = response.artifact();
  std::string text = (release ? "released " : "keeping ") + RenderRef(artifact.content());
  if (release && artifact.has_expire_time()) {
    text += FromProto(artifact.expire_time()) <= absl::Now()
                ? ", which is past its retention and goes at the next collection"
                : ", which expires " + RenderTime(artifact.expire_time());
  }
  return context.Print(response, text + "\n");
}

absl::Status CheckSelection(const PurgeFlags& flags, const Operands& operands) {
  // An unset shell variable must not widen a purge.
  if (flags.owner == "") return absl::InvalidArgumentError("--owner is empty");
  if (flags.session == "") return absl::InvalidArgumentError("--session is empty");
  if (flags.owner && flags.session) {
    return absl::InvalidArgumentError("give --owner or --session, not both");
  }
  const bool narrowed = !operands.words.empty() || flags.owner || flags.session || flags.older_than;
  if (narrowed != flags.all) return absl::OkStatus();
  return absl::InvalidArgumentError(
      flags.all ? "--all takes no other condition"
                : "say what to purge: refs, --owner, --session, --older-than or --all");
}

absl::StatusOr<ExitCode> Purge(const PurgeFlags& flags, Context& context) {
  PERCH_RETURN_IF_ERROR(CheckSelection(flags, context.operands));
  auto request = context.NewRequest<v1::PurgeArtifactsRequest>();
  for (const std::string& ref : context.operands.words) request.add_refs(ref);
  request.set_owner(flags.owner.value_or(""));
  request.set_dry_run(flags.dry_run);
  if (flags.all) *request.mutable_older_than() = ToProto(absl::ZeroDuration());
  if (flags.older_than) {
    const absl::StatusOr<absl::Duration> age = ParseDuration(*flags.older_than);
    PERCH_RETURN_IF_ERROR(WithContext("--older-than", age.status()));
    *request.mutable_older_than() = ToProto(*age);
  }
  if (flags.session) {
    auto lookup = context.NewRequest<v1::GetSessionRequest>();
    lookup.set_id(*flags.session);
    PERCH_ASSIGN_OR_RETURN(const auto found, context.client.Call(lookup));
    request.set_owner(found.session().id());
  }
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  std::string text = absl::StrCat(flags.dry_run ? "would purge " : "purged ",
                                  Counted(response.purged(), "artifact"), " (",
                                  FormatSize(response.freed_bytes()), ")");
  if (response.cleared_sessions() > 0) {
    absl::StrAppend(&text, " and the quotes in ", Counted(response.cleared_sessions(), "session"));
  }
  if (response.kept() > 0) {
    absl::StrAppend(&text, "; kept ", response.kept(), " (pinned, or of a session that goes on)");
  }
  context.WarnOfUnanswered(response.unanswered_nodes(),
                           flags.dry_run ? "the count may be too low"
                                         : "some of this may still be stored; purge again later");
  const bool is_complete = flags.dry_run || response.unanswered_nodes().empty();
  return context.Print(response, text + "\n",
                       is_complete ? ExitCode::kOk : ExitCode::kNotSucceeded);
}

}  // namespace

Command KeepCommand() {
  const auto release = std::make_shared<bool>();
  return {
      .name = "keep",
      .summary = "Pin stored bytes, so that they neither expire nor get purged",
      .usage = "REF",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--release", "", "Take the pin away", release.get()}},
      .examples = {"perch keep \"$diff_ref\"", "perch keep --release \"$diff_ref\""},
      .run = [release](Context& context) { return Keep(*release, context); },
  };
}

Command PurgeCommand() {
  const auto flags = std::make_shared<PurgeFlags>();
  return {
      .name = "purge",
      .summary = "Remove the stored bytes that meet every condition given",
      .usage = "[REF...]",
      .max_operands = Command::kAny,
      .flags = {{"--owner", "NAME", "Put under this name", &flags->owner},
                {"--session", "ID", "Made by this session", &flags->session},
                {"--older-than", "TIME", "Stored longer ago than this, such as 7d",
                 &flags->older_than},
                {"--all", "", "Everything of the tenant's", &flags->all},
                {"--dry-run", "", "Only count", &flags->dry_run}},
      .examples = {"perch purge --older-than 7d --dry-run", "perch purge --session 4k7q"},
      .run = [flags](Context& context) { return Purge(*flags, context); },
  };
}

}  // namespace perch
