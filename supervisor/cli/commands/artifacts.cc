// cat, grep, stat and refs.
#include <limits>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "policy/limits.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr int64_t kMaxContextLines = 100;

struct CatFlags {
  FlagValue bytes;
  FlagValue lines;
};

struct GrepFlags {
  bool ignore_case = false;
  bool literal = false;
  FlagValue after;
  FlagValue before;
  FlagValue around;
  FlagValue max_count;
  FlagValue lines;
  bool invert = false;
  bool count = false;
  // Takes the flags of grep that ask for what is always so.
  bool implied = false;
};

struct RefsFlags {
  FlagValue owner;
  bool pinned = false;
};

absl::StatusOr<v1::GetArtifactResponse> LookUp(const std::string& ref, Context& context) {
  auto request = context.NewRequest<v1::GetArtifactRequest>();
  request.set_ref(ref);
  return context.client.Call(request);
}

absl::StatusOr<ExitCode> Cat(const CatFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::ReadArtifactRequest>();
  request.set_ref(context.operands.words[0]);
  PERCH_RETURN_IF_ERROR(SetRange(flags.bytes, flags.lines, request));
  Console& out = context.out;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&](const v1::ReadArtifactResponse& piece) -> absl::StatusOr<bool> {
        PERCH_RETURN_IF_ERROR(context.json ? out.WriteJson(piece) : out.WriteBytes(piece.data()));
        return !out.closed();
      }));
  PERCH_RETURN_IF_ERROR(out.FinishBytes());
  return ExitCode::kOk;
}

absl::StatusOr<int64_t> ContextLines(absl::string_view flag, const FlagValue& value,
                                     int64_t otherwise) {
  if (!value) return otherwise;
  return ParseInteger(flag, *value, 0, kMaxContextLines);
}

absl::StatusOr<v1::GrepArtifactRequest> MakeGrepRequest(const GrepFlags& flags,
                                                        const Context& context) {
  auto request = context.NewRequest<v1::GrepArtifactRequest>();
  request.set_pattern(context.operands.words[0]);
  request.set_ref(context.operands.words[1]);
  request.set_ignore_case(flags.ignore_case);
  request.set_literal(flags.literal);
  PERCH_ASSIGN_OR_RETURN(const int64_t around, ContextLines("-C", flags.around, 0));
  PERCH_ASSIGN_OR_RETURN(const int64_t before, ContextLines("-B", flags.before, around));
  PERCH_ASSIGN_OR_RETURN(const int64_t after, ContextLines("-A", flags.after, around));
  request.set_before(flags.count ? 0 : before);
  request.set_after(flags.count ? 0 : after);
  request.set_invert(flags.invert);
  v1::ReadArtifactRequest range;
  PERCH_RETURN_IF_ERROR(SetRange(std::nullopt, flags.lines, range));
  if (range.has_lines()) *request.mutable_lines() = range.lines();
  if (flags.max_count) {
    PERCH_ASSIGN_OR_RETURN(const int64_t count, ParseInteger("-m", *flags.max_count, 1,
                                                             std::numeric_limits<int64_t>::max()));
    request.set_max_matches(count);
  }
  return request;
}

absl::StatusOr<ExitCode> Grep(const GrepFlags& flags, Context& context) {
  if (flags.count && context.json) return absl::InvalidArgumentError("give -c or --json, not both");
  PERCH_ASSIGN_OR_RETURN(const auto request, MakeGrepRequest(flags, context));
  Console& out = context.out;
  GrepFormatter formatter(request);
  uint64_t lines = 0;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&](const v1::GrepArtifactResponse& batch) -> absl::StatusOr<bool> {
        lines += batch.lines_size();
        if (flags.count) return true;
        std::string text;
        for (const v1::GrepLine& line : batch.lines()) {
          text += formatter.Format(
              line, out.is_terminal() ? StripControlCodes(line.text()) : line.text());
        }
        PERCH_RETURN_IF_ERROR(context.Print(batch, text).status());
        return !out.closed();
      }));
  if (flags.count) PERCH_RETURN_IF_ERROR(out.Write(absl::StrCat(lines, "\n")));
  if (lines > 0) return ExitCode::kOk;
  PERCH_ASSIGN_OR_RETURN(const auto described, LookUp(request.ref(), context));
  const std::string caveat = RenderSearchCaveat(described.artifact());
  if (!caveat.empty()) context.err.Note(caveat);
  return ExitCode::kNotSucceeded;
}

absl::StatusOr<ExitCode> Stat(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto response, LookUp(context.operands.words[0], context));
  return context.Print(response, RenderArtifact(response.artifact(), context.out.style()));
}

absl::StatusOr<ExitCode> Refs(const RefsFlags& flags, Context& context) {
  if (flags.owner == "") return absl::InvalidArgumentError("--owner is empty");
  auto request = context.NewRequest<v1::ListArtifactsRequest>();
  request.set_owner(flags.owner.value_or(""));
  if (flags.pinned) request.set_pinned(true);
  request.set_page_size(kMaxPageSize);
  NodeNames unanswered;
  do {
    PERCH_ASSIGN_OR_RETURN(const auto page, context.client.Call(request));
    const bool first = request.page_token().empty();
    PERCH_RETURN_IF_ERROR(
        context.Print(page, RenderArtifacts(page, first, context.out.style())).status());
    MergeUnanswered(page.unanswered_nodes(), unanswered);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && !context.out.closed());
  context.WarnOfUnanswered(unanswered, "refs may be missing");
  return ExitCode::kOk;
}

}  // namespace

Command CatCommand() {
  const auto flags = std::make_shared<CatFlags>();
  return {
      .name = "cat",
      .summary = "Print stored bytes",
      .usage = "REF",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--bytes", "A-B", "Bytes A to B, counted from 0, both included; A- reads on",
                 &flags->bytes},
                {"--lines", "A-B", "Lines A to B, counted from 1, both included; also A- and A",
                 &flags->lines}},
      .examples = {"perch cat \"$diff_ref\" | git apply", "perch cat \"$ref\" --lines 120-180",
                   "perch cat \"$ref\" --bytes 0-99"},
      .run = [flags](Context& context) { return Cat(*flags, context); },
  };
}

Command GrepCommand() {
  const auto flags = std::make_shared<GrepFlags>();
  return {
      .name = "grep",
      .summary = "Print the stored lines that match a regular expression (RE2)",
      .usage = "PATTERN REF",
      .min_operands = 2,
      .max_operands = 2,
      .flags =
          {
              {"-i,--ignore-case", "", "Ignore case", &flags->ignore_case},
              {"-F,--fixed-strings", "", "The pattern is plain text", &flags->literal},
              {"-A,--after-context", "N", "Also N lines after each match", &flags->after},
              {"-B,--before-context", "N", "Also N lines before each match", &flags->before},
              {"-C,--context", "N", "Also N lines on both sides", &flags->around},
              {"-m,--max-count", "N", "Stop after N matching lines", &flags->max_count},
              {"-v,--invert-match", "", "The lines that do not match", &flags->invert},
              {"-c,--count", "", "Print only how many lines match", &flags->count},
              {"--lines", "A-B", "Search only these lines; also A-", &flags->lines},
              {"-n,-E", "", "Always on: line numbers, and extended syntax", &flags->implied},
          },
      .examples = {"perch grep -i -C 3 'error|panic' \"$ref\"",
                   "perch grep -F -- -Werror \"$ref\""},
      .run = [flags](Context& context) { return Grep(*flags, context); },
  };
}

Command StatCommand() {
  return {
      .name = "stat",
      .summary = "Describe stored bytes: size, type, owner and expiry",
      .usage = "REF",
      .min_operands = 1,
      .max_operands = 1,
      .examples = {"perch stat \"$ref\""},
      .run = Stat,
  };
}

Command RefsCommand() {
  const auto flags = std::make_shared<RefsFlags>();
  return {
      .name = "refs",
      .summary = "List what is stored",
      .flags = {{"--owner", "NAME", "Put under this name, or made by the session with this id",
                 &flags->owner},
                {"--pinned", "", "Only what is pinned", &flags->pinned}},
      .examples = {"perch refs --pinned", "perch refs --owner build-17 --json"},
      .run = [flags](Context& context) { return Refs(*flags, context); },
  };
}

}  // namespace perch
