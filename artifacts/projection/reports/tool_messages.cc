// What linkers, build tools, package managers and git say when they fail or finish.
#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch::reports {
namespace {

constexpr size_t kMaxDetailRows = 12;

// Opens a finding with the indented rows under `title`. Returns the row after them.
size_t ReadIndented(Sheet& sheet, Kind kind, size_t title) {
  sheet.Open(kind, title, FamilyOf(sheet.text(title + 1)));
  size_t row = title + 1;
  for (float weight = 0.9f; row < std::min(sheet.size(), title + kMaxDetailRows) &&
                            sheet[row].indent > sheet[title].indent;
       weight *= 0.7f) {
    sheet.Add(row++, weight);
  }
  return row;
}

// The readers return the row after what they read, or `row` if it is not theirs.
size_t ReadLinker(Sheet& sheet, size_t row) {
  const absl::string_view text = sheet.text(row);
  if (StartsAny(text, "Undefined symbols for ", "duplicate symbol ")) {
    return ReadIndented(sheet, Kind::kError, row);
  }
  if (Starts(text, ">>> ") && Has(sheet.text(row - 1), " symbol: ")) {
    sheet.Open(Kind::kName, row);
    return row + 1;
  }
  const bool from_ld = StartsAny(text, "/usr/bin/ld:", "/usr/bin/ld.", "ld: ", "/bin/ld:");
  if (!from_ld && !EndsAny(text, "'", "’", " here")) return row;
  if (HasAny(text, "undefined reference to ", "multiple definition of ")) {
    sheet.Open(Kind::kError, row, IdentityOf(text.substr(text.rfind('`') + 1)));
    if (Has(sheet.text(row - 1), "n function ")) sheet.Add(row - 1, 0.4f);
    return row + 1;
  }
  if (!from_ld || Has(text, "n function ")) return row;
  sheet.Open(Has(text, "warning") ? Kind::kWarning : Kind::kError, row);
  return row + 1;
}

size_t ReadBuildTool(Sheet& sheet, size_t row) {
  const absl::string_view text = sheet.text(row);
  if (Starts(text, "CMake Error")) return ReadIndented(sheet, Kind::kError, row);
  if (StartsAny(text, "CMake Warning", "CMake Deprecation Warning")) {
    return ReadIndented(sheet, Kind::kWarning, row);
  }
  if (Starts(text, "* What went wrong:")) {
    size_t next = row + 1;
    sheet.Open(Kind::kError, next);
    const size_t end = std::min(sheet.size(), row + kMaxDetailRows);
    for (++next; next < end && !Starts(sheet.text(next), "* "); ++next) {
      sheet.Add(next, 0.6f);
    }
    return next;
  }
  if (Starts(text, "Caused by:") && text.size() == 10)
    return ReadIndented(sheet, Kind::kError, row);

  if (StartsAny(text, "make", "gmake", "Makefile:") && Has(text, ": *** ")) {
    sheet.Open(Has(text, "*** [") ? Kind::kName : Kind::kError, row);
  } else if (Starts(text, "FAILED: ") || (Starts(text, "> Task ") && Ends(text, " FAILED"))) {
    sheet.Open(Kind::kName, row);
  } else if (StartsAny(text, "ninja: build stopped", "BUILD FAILED", "BUILD SUCCESS",
                       "[INFO] BUILD ", "Build FAILED", "Build succeeded", "** BUILD ",
                       "CMake Generate step", "-- Configuring incomplete",
                       "-- Build files have been", "Success: no issues")) {
    sheet.Open(Kind::kSummary, row);
  } else if (StartsAny(text, "[ERROR] Failed to execute goal", "npm ERR! ", "npm error ")) {
    sheet.Open(Kind::kError, row, FamilyOf(text), Starts(text, "npm") ? 0.5f : 1);
  } else if (StartsAny(text, "Compiling ", "Downloading ", "Downloaded ", "[INFO] Download",
                       "Auto-merging ", "[ERROR] -> [Help", "[ERROR] [Help", "[ERROR] Re-run Maven",
                       "[ERROR] To see the full stack", "[ERROR] For more information") ||
             (Starts(text, "make") &&
              HasAny(text, ": Entering directory", ": Leaving directory"))) {
    sheet.Dismiss(row);
  } else {
    return row;
  }
  return row + 1;
}

size_t ReadGit(Sheet& sheet, size_t row) {
  const absl::string_view text = sheet.text(row);
  if (StartsAny(text, "CONFLICT (", "! [rejected]", "! [remote rejected]", "remote: error",
                "remote: fatal")) {
    sheet.Open(Kind::kError, row, IdentityOf(text));
  } else if (StartsAny(text, "Automatic merge failed", "Could not apply ", "Patch failed at ")) {
    sheet.Open(Kind::kSummary, row);
  } else if (Starts(text, "hint: ") && !Starts(sheet.text(row - 1), "hint:")) {
    sheet.Open(Kind::kWarning, row);
  } else {
    return row;
  }
  return row + 1;
}

}  // namespace

void ReadToolMessages(Sheet& sheet) {
  for (size_t row = 0; row < sheet.size();) {
    size_t next = ReadLinker(sheet, row);
    if (next == row) next = ReadBuildTool(sheet, row);
    if (next == row) next = ReadGit(sheet, row);
    row = std::max(next, row + 1);
  }
}

}  // namespace perch::reports
