#include "supervisor/cli/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/proto_json.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kMaxNoteBytes = 4096;

bool AllowsColour(const Environment& environment) {
  return ValueOf(environment, "NO_COLOR").empty() && ValueOf(environment, "TERM") != "dumb";
}

}  // namespace

Console::Console(int fd, const Environment& environment)
    : fd_(fd),
      terminal_(isatty(fd) == 1),
      style_{.coloured = terminal_ && AllowsColour(environment)} {}

size_t Console::columns() const {
  winsize size{};
  return terminal_ && ioctl(fd_, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool Console::SharesTerminalWith(const Console& other) const {
  struct stat ours{};
  struct stat theirs{};
  return terminal_ && other.terminal_ && fstat(fd_, &ours) == 0 && fstat(other.fd_, &theirs) == 0 &&
         ours.st_rdev == theirs.st_rdev;
}

absl::Status Console::Write(absl::string_view text) {
  if (!text.empty()) mid_line_ = text.back() != '\n';
  while (!text.empty() && !closed_) {
    const ssize_t count = write(fd_, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      // Some callers, Node among them, share a non-blocking pipe.
      pollfd writable{.fd = fd_, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno == EPIPE) {
      closed_ = true;
    } else if (errno != EINTR) {
      return absl::DataLossError(ErrnoError("cannot write the output").message());
    }
  }
  return absl::OkStatus();
}

absl::Status Console::WriteJson(const google::protobuf::Message& message) {
  PERCH_ASSIGN_OR_RETURN(const std::string json, ToJson(message));
  return Write(json + "\n");
}

absl::Status Console::WriteBytes(absl::string_view bytes) {
  return terminal_ ? Write(filter_.Push(bytes)) : Write(bytes);
}

absl::Status Console::FinishBytes() { return Write(filter_.Finish()); }

void Console::Line(absl::string_view text) {
  Write(absl::StrCat(mid_line_ ? "\n" : "", text, "\n")).IgnoreError();
}

void Console::EndLine() {
  if (mid_line_) Write("\n").IgnoreError();
}

void Console::Note(absl::string_view message) {
  Line(absl::StrCat("perch: ", OneLine(message, kMaxNoteBytes)));
}

void Console::Warn(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  for (const std::string& warning : warnings) Note("warning: " + warning);
}

}  // namespace perch
