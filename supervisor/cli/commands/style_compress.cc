#include <google/protobuf/struct.pb.h>

#include <array>

#include "absl/strings/match.h"
#include "base/text.h"
#include "base/user_file.h"
#include "policy/style/filler.h"
#include "policy/style/memory_file.h"
#include "supervisor/cli/commands/style_files.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

constexpr size_t kMaxMemoryFileBytes = 1 << 20;

struct CompressFlags {
  bool check = false;
  bool to_stdout = false;
};

// A script or a config would parse as prose, and lose words.
bool IsNamedLikeMarkdown(absl::string_view path) {
  return std::ranges::any_of(
      std::array{".md", ".markdown", ".mdc", ".txt", ".cursorrules", ".clinerules",
                 ".windsurfrules"},
      [path](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

absl::StatusOr<ExitCode> Compress(const CompressFlags& flags, Context& context) {
  const std::string& path = context.operands.words[0];
  if (flags.check && flags.to_stdout) {
    return absl::InvalidArgumentError("give either --check or --stdout");
  }
  PERCH_ASSIGN_OR_RETURN(const std::string before, ReadRegularFile(path, kMaxMemoryFileBytes));
  PERCH_RETURN_IF_ERROR(CheckText(path, before));
  if (!flags.check && !flags.to_stdout && !IsNamedLikeMarkdown(path)) {
    return absl::InvalidArgumentError(
        path + " is not named like Markdown (.md); --stdout prints the result without writing it");
  }
  const absl::StatusOr<std::string> after = CompressMarkdown(before);
  PERCH_RETURN_IF_ERROR(WithContext(path + " was left alone", after.status()));
  const bool writes = *after != before && !flags.check && !flags.to_stdout;
  std::string backup;
  if (writes) {
    PERCH_ASSIGN_OR_RETURN(backup, ReplaceUserFile(path, before, *after, Backup::kKeep));
  }

  std::string summary = absl::StrCat(path, ": ", before.size(), " bytes");
  if (*after == before) {
    summary += HasCjk(before) ? ", left alone since it has CJK text" : ", with nothing to drop";
  } else {
    absl::StrAppend(&summary, " before, ", after->size(), " after; ",
                    writes ? "the original is in " + backup : "the file is unchanged");
  }
  if (flags.to_stdout && !context.json) {
    PERCH_RETURN_IF_ERROR(context.out.WriteBytes(*after));
    PERCH_RETURN_IF_ERROR(context.out.FinishBytes());
    context.err.Note(summary);
    return ExitCode::kOk;
  }
  google::protobuf::Struct report;
  auto& fields = *report.mutable_fields();
  fields["bytes_before"].set_number_value(before.size());
  fields["bytes_after"].set_number_value(after->size());
  fields["written"].set_bool_value(writes);
  fields["backup"].set_string_value(ToValidUtf8(backup));
  if (flags.to_stdout) fields["text"].set_string_value(*after);
  return context.Print(report, Paragraph(summary) + "\n");
}

}  // namespace

Command StyleCompressCommand() {
  const auto flags = std::make_shared<CompressFlags>();
  return {.name = "compress",
          .summary = "Drop filler from a Markdown memory file, and keep a backup",
          .usage = "FILE",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"--check", "", "Report the sizes, and write nothing", &flags->check},
                    {"--stdout", "", "Print the result, and write nothing", &flags->to_stdout}},
          .examples = {"perch style compress --check AGENTS.md", "perch style compress AGENTS.md"},
          .run = [flags](Context& context) { return Compress(*flags, context); }};
}

}  // namespace perch
