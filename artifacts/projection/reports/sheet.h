// A window's lines as the readers of reports see them, and what the readers find there.
#pragma once

#include <cstdint>
#include <vector>

#include "artifacts/projection/window.h"

namespace perch::reports {

// A line that is not blank.
struct Row {
  // Without surrounding blanks, or the prefix that CTest or BuildKit puts on a program's lines.
  absl::string_view text;
  // In `Window::lines`.
  uint32_t line = 0;
  uint16_t indent = 0;
  bool after_blank = false;
  // A reader has accounted for it.
  bool known = false;
};

enum class Kind : uint8_t {
  kError,
  // The name of a failed test or target, or a file in conflict.
  kName,
  kWarning,
  // Style advice, a skipped test, or a log's odd line.
  kRemark,
  // A closing count or verdict. Of many, the last matter most.
  kSummary,
};

// One thing that a tool reported, such as a diagnostic or a failed test.
struct Finding {
  Kind kind = Kind::kError;
  // Shared by findings of one rule or message. The more share it, the less each is worth.
  uint64_t family = 0;
  // Shared by findings that say the same thing twice.
  uint64_t identity = 0;
};

// A row's share in a finding: 1 for its message, less for its context.
struct Part {
  uint32_t finding = 0;
  uint32_t row = 0;
  float weight = 0;
};

// A row that means nothing without another, the message of its finding.
struct Context {
  uint32_t row = 0;
  uint32_t message = 0;
};

class Sheet {
 public:
  explicit Sheet(const Window& window);

  size_t size() const { return rows_.size(); }
  const Row& operator[](size_t row) const { return rows_[row]; }
  // Empty past either end.
  absl::string_view text(size_t row) const { return row < size() ? rows_[row].text : ""; }

  // Starts a finding whose main row is `row`.
  void Open(Kind kind, size_t row, uint64_t family, float weight = 1);
  // The same, in the family of the row's own text.
  void Open(Kind kind, size_t row);
  // Adds a row to the last finding.
  void Add(size_t row, float weight);
  // The same, for a row that is not to be shown without the finding's main row.
  void AddContext(size_t row, float weight);
  // Tells the last finding from others with the same main row.
  void Distinguish(size_t row);
  // Marks a row as routine, whatever words it has.
  void Dismiss(size_t row);

  const std::vector<Finding>& findings() const { return findings_; }
  const std::vector<Part>& parts() const { return parts_; }
  const std::vector<Context>& contexts() const { return contexts_; }

 private:
  std::vector<Row> rows_;
  std::vector<Finding> findings_;
  std::vector<Part> parts_;
  std::vector<Context> contexts_;
  uint32_t main_row_ = 0;
};

}  // namespace perch::reports
