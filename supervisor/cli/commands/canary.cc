#include "supervisor/cli/commands/canary.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/proto_time.h"
#include "base/units.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "routing/canary/comparison.h"
#include "supervisor/cli/commands/canary_check.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/render_canary.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

struct StartFlags {
  FlagValue arms;
  FlagValue agent;
  FlagValue model;
  FlagValue margin;
  FlagValue cap;
  FlagValue min_units;
  FlagValue chat_window;
  FlagValue key;
};

using Weights = std::vector<std::pair<std::string, uint32_t>>;

absl::StatusOr<Weights> ParseWeights(const FlagValue& arms) {
  if (!arms)
    return absl::InvalidArgumentError("--arms is needed, such as --arms direct=90,caveman=10");
  Weights weights;
  for (const absl::string_view entry : absl::StrSplit(*arms, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    if (name.empty() || parts.second.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--arms: ", Quoted(entry), " is not NAME=WEIGHT"));
    }
    if (std::ranges::count(weights, name, &Weights::value_type::first) > 0) {
      return absl::InvalidArgumentError(absl::StrCat("--arms names ", Quoted(name), " twice"));
    }
    PERCH_ASSIGN_OR_RETURN(
        const int64_t weight,
        ParseInteger("--arms", absl::StripSuffix(absl::StripAsciiWhitespace(parts.second), "%"), 0,
                     1'000'000));
    weights.emplace_back(name, weight);
  }
  return weights;
}

// "PATH" or "PATH+STYLE".
absl::StatusOr<v1::Arm> ParseArm(const std::string& name) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, absl::MaxSplits('+', 1));
  v1::Path path = v1::PATH_AUTO;
  if (!v1::Path_Parse("PATH_" + absl::AsciiStrToUpper(parts.first), &path) ||
      path == v1::PATH_AUTO || path == v1::PATH_UNSPECIFIED) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--arms: ", Quoted(name), " is not direct, headroom or caveman, with or without +STYLE"));
  }
  v1::Arm arm;
  arm.set_name(name);
  arm.set_path(path);
  if (name == parts.first) return arm;
  PERCH_ASSIGN_OR_RETURN(const v1::StyleLevel level, ParseLevel(parts.second));
  arm.set_style(level);
  return arm;
}

absl::StatusOr<v1::CanarySpec> LiveSpec(const StartFlags& flags) {
  v1::CanarySpec spec;
  PERCH_ASSIGN_OR_RETURN(const Weights weights, ParseWeights(flags.arms));
  for (const auto& [name, weight] : weights) {
    PERCH_ASSIGN_OR_RETURN(*spec.add_arms(), ParseArm(name));
    spec.mutable_arms()->rbegin()->set_weight(weight);
  }
  // The control is plain "direct", or else the first on that path.
  std::stable_sort(spec.mutable_arms()->pointer_begin(), spec.mutable_arms()->pointer_end(),
                   [](auto* a, auto* b) {
                     const auto rank = [](const v1::Arm& arm) {
                       return std::pair(arm.path() != v1::PATH_DIRECT, arm.name() != "direct");
                     };
                     return rank(*a) < rank(*b);
                   });
  if (spec.arms(0).path() != v1::PATH_DIRECT)
    return absl::InvalidArgumentError("--arms needs direct, the control");
  spec.set_agent(flags.agent.value_or(""));
  spec.mutable_live()->set_model(flags.model.value_or(""));
  if (double margin = 0; flags.margin) {
    if (!absl::SimpleAtod(*flags.margin, &margin)) {
      return absl::InvalidArgumentError(
          absl::StrCat("--margin: ", Quoted(*flags.margin), " is not a share, such as 0.05"));
    }
    spec.set_success_margin(margin);
  }
  if (flags.cap) {
    PERCH_ASSIGN_OR_RETURN(const double cap, ParseUsd("--cap", *flags.cap));
    spec.set_cost_cap_usd(cap);
  }
  if (flags.min_units) {
    PERCH_ASSIGN_OR_RETURN(const int64_t units, ParseInteger("--min-units", *flags.min_units,
                                                             kLeastUnpaired, UINT32_MAX));
    spec.set_min_units(units);
  }
  if (flags.chat_window) {
    const absl::StatusOr<absl::Duration> window = ParseDuration(*flags.chat_window);
    PERCH_RETURN_IF_ERROR(WithContext("--chat-window", window.status()));
    *spec.mutable_live()->mutable_chat_window() = ToProto(*window);
  }
  return spec;
}

std::string IdOperand(const Context& context, size_t position = 0) {
  return position < context.operands.words.size() ? context.operands.words[position] : "";
}

absl::StatusOr<ExitCode> Start(const StartFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::StartCanaryRequest>();
  PERCH_ASSIGN_OR_RETURN(*request.mutable_spec(), LiveSpec(flags));
  request.set_key(flags.key ? *flags.key : RandomId());
  PERCH_ASSIGN_OR_RETURN(const auto started, context.client.Call(request));
  auto get = context.NewRequest<v1::GetCanaryRequest>();
  get.set_id(started.canary().id());
  PERCH_ASSIGN_OR_RETURN(const auto status, context.client.Call(get));
  for (const v1::ArmReport& arm : status.report().arms()) {
    const auto check = std::ranges::find(arm.gates(), v1::GATE_KIND_CHECK, &v1::Gate::kind);
    if (check == arm.gates().end() || check->state() == v1::GATE_STATE_PASSED ||
        check->state() == v1::GATE_STATE_NOT_APPLICABLE) {
      continue;
    }
    context.err.Note(
        absl::StrCat("warning: ", arm.arm().name(), " cannot be promoted yet: ", check->detail()));
  }
  return context.Print(started,
                       absl::StrCat(RenderCanary(started.canary()),
                                    "\nThat agent's sessions with `--path auto` and that model "
                                    "take part; `perch canary status` has the verdict.\n"));
}

template <typename Request>
absl::StatusOr<ExitCode> Change(Context& context, Request request) {
  request.set_tenant(context.tenant);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  if constexpr (requires { response.unanswered_nodes(); }) {
    context.WarnOfUnanswered(response.unanswered_nodes(),
                             "queued sessions may still take the arm there");
  }
  return context.Print(response, RenderCanary(response.canary()) + "\n");
}

absl::StatusOr<ExitCode> Ramp(const FlagValue& arms, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const Weights weights, ParseWeights(arms));
  v1::SetCanaryWeightsRequest request;
  for (const auto& [name, weight] : weights) (*request.mutable_weights())[name] = weight;
  return Change(context, request);
}

absl::StatusOr<ExitCode> HaltArm(Context& context) {
  v1::HaltArmRequest request;
  request.set_arm(context.operands.words[0]);
  request.set_id(IdOperand(context, 1));
  return Change(context, request);
}

absl::StatusOr<ExitCode> Stop(Context& context) {
  v1::StopCanaryRequest request;
  request.set_id(IdOperand(context));
  return Change(context, request);
}

absl::StatusOr<ExitCode> List(Context& context) {
  auto request = context.NewRequest<v1::ListCanariesRequest>();
  request.set_page_size(kMaxPageSize);
  v1::ListCanariesResponse list;
  do {
    PERCH_ASSIGN_OR_RETURN(const auto page, context.client.Call(request));
    list.mutable_canaries()->MergeFrom(page.canaries());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return context.Print(list, RenderCanaries(list, absl::Now(), context.out.style()));
}

Command StartCommand() {
  const auto flags = std::make_shared<StartFlags>();
  return {
      .name = "start",
      .summary = "Assign the sessions that ask for `--path auto` to arms at random",
      .flags = {{"--arms", "PATH[+STYLE]=WEIGHT,...",
                 "The paths and their shares; direct is the control", &flags->arms},
                {"--agent", "NAME",
                 "Whose sessions take part, or command (default: from the config)", &flags->agent},
                {"--model", "MODEL", "The model that they ask for (default: from the config)",
                 &flags->model},
                {"--margin", "SHARE", "How much less often an arm may succeed (default: 0.05)",
                 &flags->margin},
                {"--cap", "USD", "The most that a cost counts for (default: 6 times the usual)",
                 &flags->cap},
                {"--min-units", "N", "How long to wait for a rare runaway (default: 160)",
                 &flags->min_units},
                {"--chat-window", "TIME", "How long a chat's turns count (default: 1h)",
                 &flags->chat_window},
                {"--key", "KEY", "Start at most one, however often this is run", &flags->key}},
      .examples = {"perch canary start --arms direct=90,caveman=10"},
      .run = [flags](Context& context) { return Start(*flags, context); },
  };
}

Command ReportCommand() {
  const auto html = std::make_shared<FlagValue>();
  return {
      .name = "status",
      .summary = "Show the verdicts of a canary: by default the live one, or else the newest",
      .usage = "[ID]",
      .max_operands = 1,
      .flags = {{"--html", "FILE", "Write the report as a page too", html.get()}},
      .examples = {"perch canary status", "perch canary status --html report.html"},
      .run = [html](Context& context) -> absl::StatusOr<ExitCode> {
        PERCH_RETURN_IF_ERROR(PrintCanaryReport(context, IdOperand(context), *html).status());
        return ExitCode::kOk;
      },
  };
}

Command RampCommand() {
  const auto arms = std::make_shared<FlagValue>();
  return {
      .name = "ramp",
      .summary = "Change the live canary's weights, and keep its evidence",
      .flags = {{"--arms", "ARM=WEIGHT,...", "An arm that is left out keeps its weight",
                 arms.get()}},
      .examples = {"perch canary ramp --arms direct=50,caveman=50"},
      .run = [arms](Context& context) { return Ramp(*arms, context); },
  };
}

}  // namespace

absl::StatusOr<v1::CanaryReport> PrintCanaryReport(Context& context, const std::string& id,
                                                   const FlagValue& html_file) {
  auto request = context.NewRequest<v1::GetCanaryRequest>();
  request.set_id(id);
  request.set_with_history(html_file.has_value());
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  const v1::CanaryReport& report = response.report();
  PERCH_RETURN_IF_ERROR(
      context.Print(report, RenderCanaryReport(report, context.out.style())).status());
  if (html_file)
    PERCH_RETURN_IF_ERROR(WithContext("--html", WriteFile(*html_file, RenderCanaryPage(report))));
  return report;
}

Command CanaryCommand() {
  return {
      .name = "canary",
      .summary = "Find out whether a path is safe, and really cheaper",
      .examples = {"perch canary check", "perch canary bench tasks.toml",
                   "perch canary start --arms direct=90,caveman=10"},
      .subcommands = {CanaryCheckCommand(),
                      CanaryBenchCommand(),
                      StartCommand(),
                      ReportCommand(),
                      RampCommand(),
                      {.name = "halt",
                       .summary = "Give an arm no more sessions",
                       .usage = "ARM [ID]",
                       .min_operands = 1,
                       .max_operands = 2,
                       .examples = {"perch canary halt caveman"},
                       .run = HaltArm},
                      {.name = "stop",
                       .summary = "End a canary; its report stays",
                       .usage = "[ID]",
                       .max_operands = 1,
                       .examples = {"perch canary stop"},
                       .run = Stop},
                      {.name = "ls",
                       .summary = "List the canaries, newest first",
                       .examples = {"perch canary ls"},
                       .run = List}},
  };
}

}  // namespace perch
