// cat, grep and stat.
#include <limits>
#include <memory>

#include "base/text.h"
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
};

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
  request.set_before(before);
  request.set_after(after);
  if (flags.max_count) {
    PERCH_ASSIGN_OR_RETURN(const int64_t count, ParseInteger("-m", *flags.max_count, 1,
                                                             std::numeric_limits<int64_t>::max()));
    request.set_max_matches(count);
  }
  return request;
}

absl::StatusOr<ExitCode> Grep(const GrepFlags& flags, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto request, MakeGrepRequest(flags, context));
  Console& out = context.out;
  GrepFormatter formatter(request);
  bool found = false;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&](const v1::GrepArtifactResponse& batch) -> absl::StatusOr<bool> {
        found = true;
        std::string text;
        for (const v1::GrepLine& line : batch.lines()) {
          text += formatter.Format(
              line, out.is_terminal() ? StripControlCodes(line.text()) : line.text());
        }
        PERCH_RETURN_IF_ERROR(context.Print(batch, text).status());
        return !out.closed();
      }));
  return found ? ExitCode::kOk : ExitCode::kNotSucceeded;
}

absl::StatusOr<ExitCode> Stat(Context& context) {
  auto request = context.NewRequest<v1::GetArtifactRequest>();
  request.set_ref(context.operands.words[0]);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return context.Print(response, RenderArtifact(response.artifact(), context.out.style()));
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

}  // namespace perch
