#pragma once

#include <google/protobuf/message.h>
#include <google/protobuf/repeated_field.h>

#include <atomic>

#include "base/environment.h"
#include "base/status.h"
#include "supervisor/cli/format.h"
#include "supervisor/cli/text_filter.h"

namespace perch {

// Stdout or stderr, unbuffered. A reader that went away is no error: what follows is dropped, and
// `closed` says so. Write and Note are safe to call from any thread.
class Console {
 public:
  Console(int fd, const Environment& environment);

  Style style() const { return style_; }
  bool is_terminal() const { return terminal_; }
  bool closed() const { return closed_; }
  // The terminal's width. 0 for anything else, or if it is not known.
  size_t columns() const;
  bool SharesTerminalWith(const Console& other) const;

  // For text that is safe to show.
  absl::Status Write(absl::string_view text);
  // On one line.
  absl::Status WriteJson(const google::protobuf::Message& message);
  // For an executor's bytes: exact, but as text on a terminal. FinishBytes follows the last.
  absl::Status WriteBytes(absl::string_view bytes);
  absl::Status FinishBytes();

  // Shows safe text on a line of its own. It is an aside, so a failure is ignored.
  void Line(absl::string_view text);
  // Ends the last line, if it is open.
  void EndLine();
  // The line "perch: `message`", where `message` may hold any bytes.
  void Note(absl::string_view message);
  // A note for each of a response's warnings.
  void Warn(const google::protobuf::RepeatedPtrField<std::string>& warnings);

 private:
  const int fd_;
  const bool terminal_;
  const Style style_;
  TextFilter filter_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> mid_line_ = false;
};

}  // namespace perch
