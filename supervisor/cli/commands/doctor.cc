// `perch doctor`: asks the daemon, runs the checks of supervisor/doctor, and prints what they find.
#include <google/protobuf/struct.pb.h>

#include <algorithm>
#include <future>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/doctor/checks.h"

namespace perch {
namespace {

constexpr std::chrono::seconds kAnswerTimeout(45);

struct DoctorFlags {
  bool scrub = false;
  bool list = false;
};

struct NamedDiagnosis {
  std::string check;
  Diagnosis diagnosis;
};
using DoctorReport = std::vector<NamedDiagnosis>;

// A daemon that is stuck is one of the faults to find.
absl::StatusOr<v1::GetStatusResponse> AskStatus(Context& context) {
  auto answer = std::async(std::launch::async, [&context] {
    return context.client.Call(context.NewRequest<v1::GetStatusRequest>());
  });
  if (answer.wait_for(kAnswerTimeout) == std::future_status::ready) return answer.get();
  context.client.Cancel();
  return absl::DeadlineExceededError(
      absl::StrCat("the daemon did not answer within ", kAnswerTimeout.count(), "s"));
}

void AskStores(Context& context, Patient& patient) {
  const auto caller = context.client.Call(context.NewRequest<v1::GetCallerRequest>());
  patient.stores[caller.ok() ? caller->tenant() : context.tenant] = patient.status->store();
  if (!patient.config.ok()) return;
  for (const auto& [name, settings] : patient.config->tenants) {
    v1::GetStatusRequest request;
    request.set_tenant(name);
    if (const auto status = context.client.Call(request); status.ok()) {
      patient.stores[name] = status->store();
    }
  }
}

ScrubOutcome ScrubStore(Client& client) {
  ScrubOutcome scrub;
  scrub.status = client.Stream(v1::ScrubStoreRequest(), [&](const v1::ScrubStoreResponse& step) {
    for (const v1::Damage& damage : step.damage()) scrub.damaged[damage.ref()] = damage;
    scrub.strays.insert(step.stray_files().begin(), step.stray_files().end());
    scrub.artifacts = step.artifacts();
    scrub.bytes = step.bytes();
    return true;
  });
  return scrub;
}

bool CanRun(const DoctorCheck& check, const Patient& patient) {
  switch (check.needs) {
    case CheckNeeds::kAddress:
      return !patient.address.empty();
    case CheckNeeds::kMachine:
      return patient.address.empty();
    case CheckNeeds::kConfig:
      return patient.config.ok();
    case CheckNeeds::kStatus:
      return patient.status.ok();
    case CheckNeeds::kScrub:
      break;
  }
  return patient.scrub.has_value();
}

DoctorReport RunChecks(const Patient& patient) {
  std::vector<std::pair<const char*, std::future<Diagnoses>>> running;
  std::vector<std::string> elsewhere;
  for (const DoctorCheck& check : kDoctorChecks) {
    if (CanRun(check, patient)) {
      running.emplace_back(check.name,
                           std::async(std::launch::async, check.run, std::cref(patient)));
    } else if (check.needs == CheckNeeds::kMachine || check.needs == CheckNeeds::kConfig) {
      elsewhere.emplace_back(check.name);
    }
  }
  DoctorReport report;
  for (auto& [name, result] : running) {
    for (Diagnosis& diagnosis : result.get()) report.push_back({name, std::move(diagnosis)});
  }
  if (!patient.address.empty()) {
    report.push_back(
        {"not checked",
         Diagnosis::Note(absl::StrCat(
             absl::StrJoin(elsewhere, ", "),
             ": run this on the daemon's machine, as its user, without PERCH_ADDRESS"))});
  }
  return report;
}

std::string Render(const DoctorReport& report, Style style) {
  Table table;
  for (const auto& [check, diagnosis] : report) {
    Table::Cell verdict{"ok", Colour::kGreen};
    if (diagnosis.is_note) verdict = {"note", Colour::kYellow};
    if (!diagnosis.ok()) verdict = {"FAULT", Colour::kRed};
    table.AddRow({verdict, {check}, {diagnosis.detail}});
    if (!diagnosis.ok()) table.AddRow({{}, {}, {"fix: " + diagnosis.fix}});
  }
  return table.Render(style);
}

auto& AddCheck(const std::string& name, const std::string& detail,
               google::protobuf::Struct& message) {
  google::protobuf::ListValue& checks = *(*message.mutable_fields())["checks"].mutable_list_value();
  auto& fields = *checks.add_values()->mutable_struct_value()->mutable_fields();
  fields["name"].set_string_value(name);
  fields["detail"].set_string_value(ToValidUtf8(detail));
  return fields;
}

absl::StatusOr<ExitCode> ListChecks(Context& context) {
  google::protobuf::Struct message;
  Table table;
  for (const DoctorCheck& check : kDoctorChecks) {
    AddCheck(check.name, check.subject, message);
    table.AddRow({{check.name}, {check.subject}});
  }
  return context.Print(message, table.Render(context.out.style()));
}

absl::StatusOr<ExitCode> Doctor(const DoctorFlags& flags, Context& context) {
  if (flags.list) return ListChecks(context);
  Patient patient{context.home, CurrentEnvironment()};
  patient.address = ValueOf(patient.environment, "PERCH_ADDRESS");
  if (patient.address.empty()) patient.config = LoadConfig(context.home.config_file);
  patient.status = AskStatus(context);
  if (patient.status.ok()) AskStores(context, patient);
  if (patient.status.ok() && !patient.status->node().empty()) {
    patient.nodes = context.client.Call(v1::ListNodesRequest());
  }
  if (flags.scrub && patient.status.ok()) patient.scrub = ScrubStore(context.client);

  const DoctorReport report = RunChecks(patient);
  google::protobuf::Struct message;
  bool healthy = true;
  for (const auto& [check, diagnosis] : report) {
    auto& fields = AddCheck(check, diagnosis.detail, message);
    fields["ok"].set_bool_value(diagnosis.ok());
    fields["note"].set_bool_value(diagnosis.is_note);
    fields["fix"].set_string_value(ToValidUtf8(diagnosis.fix));
    healthy &= diagnosis.ok();
  }
  (*message.mutable_fields())["ok"].set_bool_value(healthy);
  return context.Print(message, Render(report, context.out.style()),
                       healthy ? ExitCode::kOk : ExitCode::kNotSucceeded);
}

}  // namespace

Command DoctorCommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  return {
      .name = "doctor",
      .summary = "Check the whole installation, and say how to fix each fault",
      .flags = {{"--scrub", "", "Also read every artifact and check its digest", &flags->scrub},
                {"--list", "", "Only name the checks", &flags->list}},
      .examples = {"perch doctor", "perch doctor --scrub"},
      .run = [flags](Context& context) { return Doctor(*flags, context); },
  };
}

}  // namespace perch
