// `perch doctor`. To add a check, write a function like those here and list it in kChecks.
#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/config.h"
#include "routing/paths/pin_check.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render_artifact.h"

namespace perch {
namespace {

// A put is refused before the quota is reached, so a store is never quite full.
constexpr double kNearlyFull = 0.9;

struct Finding {
  bool ok() const { return fix.empty(); }

  std::string check;
  std::string detail;
  // Every fault has one.
  std::string fix;
};
using Findings = std::vector<Finding>;

struct Subject {
  Context& context;
  absl::StatusOr<v1::GetStatusResponse> status;
  bool scrub = false;
};

Findings CheckConfig(const Subject& subject) {
  const std::string& path = subject.context.home.config_file;
  const absl::Status loaded = LoadConfig(path).status();
  if (loaded.ok())
    return {{"config", PathExists(path) ? path : "the defaults; there is no " + path}};
  return {{"config", std::string(loaded.message()), "correct " + path}};
}

Finding FindingOn(const PinCheck& check) {
  const std::string subject = absl::StrCat(check.name, ": ", check.pin.binary);
  const std::string command = absl::StrCat("`perch pin ", check.name);
  if (check.matches()) return {"pin", subject + " matches"};
  if (!check.error.empty()) {
    return {"pin", absl::StrCat(check.name, ": ", check.error),
            absl::StrCat("correct that, or name another program with ", command, " BINARY`")};
  }
  return {
      "pin",
      absl::StrCat(subject, " has SHA-256 ", check.found, ", but ",
                   check.pin.sha256.empty() ? "there is no pin" : "the pin is ", check.pin.sha256),
      absl::StrCat("if you trust this program, run ", command, "`")};
}

Findings CheckPins(const Subject& subject) {
  const absl::StatusOr<Config> config = LoadConfig(subject.context.home.config_file);
  if (!config.ok()) return {};
  Findings findings;
  for (const PinSlot& slot : kPinSlots) {
    const PinCheck check = CheckPin(slot, *config, subject.context.home);
    if (check.is_configured()) findings.push_back(FindingOn(check));
  }
  return findings;
}

Findings CheckDaemon(const Subject& subject) {
  if (!subject.status.ok()) {
    return {
        {"daemon", std::string(subject.status.status().message()),
         "remove that cause and run this again; the log is " + subject.context.home.log_file()}};
  }
  const v1::GetStatusResponse& status = *subject.status;
  Findings findings = {
      {"daemon", absl::StrCat("perch ", status.version(), ", pid ", status.pid())}};
  if (status.version() != PERCH_VERSION) {
    findings[0].fix = "this is perch " PERCH_VERSION "; run `perch stop`, and sessions go on";
  }
  for (const std::string& warning : status.warnings()) {
    findings.push_back({"warning", warning,
                        "deal with it, then run `perch stop`; the next command starts afresh"});
  }
  return findings;
}

Findings CheckStore(const Subject& subject) {
  if (!subject.status.ok()) return {};
  if (subject.status->store_error().empty()) return {{"store", "healthy"}};
  return {{"store", subject.status->store_error(),
           "make room on the disk of " + subject.context.home.directory + ", or repair it"}};
}

Findings CheckQuota(const Subject& subject) {
  if (!subject.status.ok()) return {};
  const v1::StoreStatus& store = subject.status->store();
  Finding finding{"quota", RenderStoreUse(store)};
  if (store.has_quota_bytes() && static_cast<double>(store.stored_bytes()) >=
                                     kNearlyFull * static_cast<double>(store.quota_bytes())) {
    finding.fix = "make room, as with `perch purge --older-than 7d`, or raise the quota in " +
                  subject.context.home.config_file;
  }
  return {finding};
}

Findings CheckArtifacts(const Subject& subject) {
  if (!subject.scrub || !subject.status.ok()) return {};
  // By ref, since a scrub that starts over finds the same damage again.
  std::map<std::string, v1::Damage> damaged;
  std::set<std::string> strays;
  std::string totals;
  const absl::Status scrubbed = subject.context.client.Stream(
      v1::ScrubStoreRequest(), [&](const v1::ScrubStoreResponse& step) {
        for (const v1::Damage& damage : step.damage()) damaged[damage.ref()] = damage;
        strays.insert(step.stray_files().begin(), step.stray_files().end());
        totals = absl::StrCat("read ", Counted(step.artifacts(), "artifact"), " (",
                              FormatSize(step.bytes()), "), ", damaged.size(), " damaged");
        return true;
      });
  Findings findings;
  for (const auto& [ref, damage] : damaged) {
    findings.push_back({"artifact", absl::StrCat(ref, ": ", damage.detail()),
                        absl::StrCat("restore it from a backup, or run `perch purge --tenant ",
                                     damage.tenant(), " ", ref, "`")});
  }
  for (const std::string& path : strays) {
    findings.push_back({"stray file", path + " is not in the journal",
                        "restore the journal that has it, or read it with zstdcat and remove it"});
  }
  if (scrubbed.ok()) {
    findings.push_back(
        {"scrub", totals,
         damaged.empty()
             ? ""
             : "deal with each artifact above; a pinned one needs `perch keep --release` first"});
  } else {
    findings.push_back({"scrub", std::string(scrubbed.message()), "run it again"});
  }
  return findings;
}

constexpr Findings (*kChecks[])(const Subject&) = {CheckConfig, CheckPins,  CheckDaemon,
                                                   CheckStore,  CheckQuota, CheckArtifacts};

std::string Render(const Findings& findings, Style style) {
  Table table;
  for (const Finding& finding : findings) {
    const Table::Cell verdict =
        finding.ok() ? Table::Cell{"ok", Colour::kGreen} : Table::Cell{"FAULT", Colour::kRed};
    table.AddRow({verdict, {finding.check}, {finding.detail}});
    if (!finding.ok()) table.AddRow({{}, {}, {"fix: " + finding.fix}});
  }
  return table.Render(style);
}

google::protobuf::Struct ToMessage(const Findings& findings, bool healthy) {
  google::protobuf::Struct report;
  (*report.mutable_fields())["ok"].set_bool_value(healthy);
  google::protobuf::ListValue& checks = *(*report.mutable_fields())["checks"].mutable_list_value();
  for (const Finding& finding : findings) {
    auto& fields = *checks.add_values()->mutable_struct_value()->mutable_fields();
    fields["name"].set_string_value(finding.check);
    fields["ok"].set_bool_value(finding.ok());
    fields["detail"].set_string_value(ToValidUtf8(finding.detail));
    fields["fix"].set_string_value(ToValidUtf8(finding.fix));
  }
  return report;
}

absl::StatusOr<ExitCode> Doctor(bool scrub, Context& context) {
  const Subject subject{context, context.client.Call(context.NewRequest<v1::GetStatusRequest>()),
                        scrub};
  Findings findings;
  for (const auto check : kChecks) {
    for (Finding& finding : check(subject)) findings.push_back(std::move(finding));
  }
  const bool healthy = std::all_of(findings.begin(), findings.end(), std::mem_fn(&Finding::ok));
  return context.Print(ToMessage(findings, healthy), Render(findings, context.out.style()),
                       healthy ? ExitCode::kOk : ExitCode::kNotSucceeded);
}

}  // namespace

Command DoctorCommand() {
  const auto scrub = std::make_shared<bool>();
  return {
      .name = "doctor",
      .summary = "Check the config, pins, daemon and store, and say how to fix each fault",
      .flags = {{"--scrub", "", "Also read every artifact and check its digest", scrub.get()}},
      .examples = {"perch doctor", "perch doctor --scrub"},
      .run = [scrub](Context& context) { return Doctor(*scrub, context); },
  };
}

}  // namespace perch
