#include <memory>

#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

absl::StatusOr<ExitCode> Cat(const FlagValue& bytes, Context& context) {
  auto request = context.NewRequest<v1::ReadArtifactRequest>();
  request.set_ref(context.operands.words[0]);
  if (bytes) {
    PERCH_ASSIGN_OR_RETURN(*request.mutable_bytes(), ParseByteRange(*bytes));
  }
  Console& out = context.out;
  PERCH_RETURN_IF_ERROR(context.client.Stream(
      request, [&](const v1::ReadArtifactResponse& piece) -> absl::StatusOr<bool> {
        PERCH_RETURN_IF_ERROR(context.json ? out.WriteJson(piece) : out.WriteBytes(piece.data()));
        return !out.closed();
      }));
  PERCH_RETURN_IF_ERROR(out.FinishBytes());
  return ExitCode::kOk;
}

}  // namespace

Command CatCommand() {
  const auto bytes = std::make_shared<FlagValue>();
  return {
      .name = "cat",
      .summary = "Print stored bytes",
      .usage = "REF",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--bytes", "A-B", "Bytes A to B, counted from 0, both included; A- reads on",
                 bytes.get()}},
      .examples = {"perch cat \"$diff_ref\" | git apply", "perch cat \"$ref\" --bytes 0-99"},
      .run = [bytes](Context& context) { return Cat(*bytes, context); },
  };
}

}  // namespace perch
