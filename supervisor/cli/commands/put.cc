// put and project, which store a file or stdin.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "policy/limits.h"
#include "supervisor/cli/calling_session.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

struct PutFlags {
  bool exact = false;
  FlagValue owner;
  bool pin = false;
  FlagValue key;
};

struct ProjectFlags {
  PutFlags put;
  FlagValue budget;
  FlagValue failed;
  FlagValue query;
  FlagValue ref;
};

// What is left to read of a regular file.
std::optional<uint64_t> KnownSize(int fd) {
  struct stat file{};
  if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  // Files in /proc and /sys claim to be empty, or one page long.
  if (file.st_blocks == 0 && file.st_size <= getpagesize()) return std::nullopt;
  const off_t position = lseek(fd, 0, SEEK_CUR);
  if (position < 0 || position > file.st_size) return std::nullopt;
  return file.st_size - position;
}

// Stores the file that the operand names, or else stdin.
absl::StatusOr<v1::PutArtifactResponse> Store(const PutFlags& flags, Context& context) {
  if (flags.owner == "") return absl::InvalidArgumentError("--owner is empty");
  if (flags.key == "") return absl::InvalidArgumentError("--key is empty");
  const std::vector<std::string>& words = context.operands.words;
  const bool from_stdin = words.empty() || words[0] == "-";
  const std::string name = from_stdin ? "stdin" : words[0];
  const absl::StatusOr<UniqueFd> file = from_stdin ? UniqueFd() : OpenFile(name, O_RDONLY);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  const int fd = from_stdin ? STDIN_FILENO : file->get();
  if (isatty(fd) == 1) context.err.Note("reading from the terminal; end with Ctrl-D");

  auto header = context.NewRequest<v1::PutArtifactRequest>();
  if (flags.exact) header.set_kind(v1::CONTENT_KIND_EXACT);
  header.set_owner(flags.owner.value_or(""));
  header.set_pinned(flags.pin);
  header.set_request_id(flags.key.value_or(""));
  PERCH_ASSIGN_OR_RETURN(const auto caller,
                         CallingSession(context.home).Find(context.client, context.tenant));
  if (caller) *header.mutable_purposes() = caller->purposes();
  const std::optional<uint64_t> size = KnownSize(fd);
  if (size) header.set_size(*size);

  std::string buffer(kInputPieceBytes, '\0');
  uint64_t total = 0;
  return context.client.Put(header, [&]() -> absl::StatusOr<std::string> {
    PERCH_ASSIGN_OR_RETURN(std::string piece, ReadPiece(name, fd, buffer));
    total += piece.size();
    if (size && (total > *size || (piece.empty() && total < *size))) {
      return absl::AbortedError(
          absl::StrCat(name, " changed size while it was read; to store it anyway, pipe it in"));
    }
    return piece;
  });
}

absl::StatusOr<ExitCode> Put(const PutFlags& flags, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto response, Store(flags, context));
  return context.Print(response, response.artifact().content().ref() + "\n");
}

absl::StatusOr<ExitCode> Project(const ProjectFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::ProjectArtifactRequest>();
  if (flags.budget) {
    PERCH_ASSIGN_OR_RETURN(const uint32_t budget, ParseBudget(*flags.budget));
    request.set_budget_bytes(budget);
  }
  PERCH_ASSIGN_OR_RETURN(const bool failed, ParseBool("--failed", flags.failed.value_or("false")));
  request.set_failed(failed);
  request.set_query(flags.query.value_or(""));
  if (request.query().size() > kMaxQueryBytes) {
    return absl::InvalidArgumentError(absl::StrCat("--query is over ", kMaxQueryBytes, " bytes"));
  }
  if (!flags.ref) {
    PERCH_ASSIGN_OR_RETURN(const auto stored, Store(flags.put, context));
    request.set_ref(stored.artifact().content().ref());
  } else if (!context.operands.words.empty()) {
    return absl::InvalidArgumentError("give --ref or a FILE, not both");
  } else if (flags.put.exact || flags.put.owner || flags.put.pin || flags.put.key) {
    return absl::InvalidArgumentError(
        "--exact, --owner, --pin and --key are for new content, not for --ref");
  } else {
    request.set_ref(*flags.ref);
  }

  const auto response = context.client.Call(request);
  // Stdin is gone by now, so the ref must not be lost with the error.
  if (!flags.ref) {
    PERCH_RETURN_IF_ERROR(
        WithContext("stored as " + request.ref() + ", and not projected", response.status()));
  }
  PERCH_RETURN_IF_ERROR(response.status());
  if (context.json) return context.Print(*response, "");
  std::string note = "ref " + RenderRef(response->artifact().content());
  if (failed) note += "; status: failed";
  for (const std::string& remark : RemarksOn(response->projection(), request))
    note += "; " + remark;
  context.err.Note(note);
  PERCH_RETURN_IF_ERROR(context.out.WriteBytes(response->projection().text()));
  PERCH_RETURN_IF_ERROR(context.out.FinishBytes());
  if (context.out.is_terminal()) context.out.EndLine();
  return ExitCode::kOk;
}

std::vector<Flag> WithPutFlags(PutFlags& put, std::vector<Flag> flags) {
  flags.insert(flags.end(),
               {{"--exact", "", "Only the whole will do: show all of it or its ref", &put.exact},
                {"--owner", "NAME", "A name to list and purge it by", &put.owner},
                {"--pin", "", "Keep it until `perch keep --release`", &put.pin},
                {"--key", "KEY", "The same key and content give the same ref", &put.key}});
  return flags;
}

}  // namespace

Command PutCommand() {
  const auto flags = std::make_shared<PutFlags>();
  return {
      .name = "put",
      .summary = "Store a file or stdin, and print its ref",
      .usage = "[FILE]",
      .max_operands = 1,
      .flags = WithPutFlags(*flags, {}),
      .examples = {"ref=$(make 2>&1 | perch put --owner build-17)", "perch put --pin report.pdf"},
      .run = [flags](Context& context) { return Put(*flags, context); },
  };
}

Command ProjectCommand() {
  const auto flags = std::make_shared<ProjectFlags>();
  return {
      .name = "project",
      .summary = "Store a file or stdin, and print what matters in it",
      .usage = "[--ref REF | FILE]",
      .max_operands = 1,
      .flags = WithPutFlags(
          flags->put,
          {{"--budget", "BYTES", "The most bytes to print (default: 4096)", &flags->budget},
           {"--failed", kOptionalBool, "The command that printed it failed", &flags->failed},
           {"--query", "WORDS", "What you are looking for", &flags->query},
           {"--ref", "REF", "Project what is already stored", &flags->ref}}),
      .examples = {"make 2>&1 | perch project", "perch project --failed --budget 2000 test.log",
                   "perch project --ref \"$ref\" --query \"connection refused\""},
      .run = [flags](Context& context) { return Project(*flags, context); },
  };
}

}  // namespace perch
