#include "artifacts/projection/reports/reports.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "artifacts/projection/reports/readers.h"
#include "artifacts/projection/reports/syntax.h"

namespace perch {
namespace reports {
namespace {

constexpr size_t kKinds = static_cast<size_t>(Kind::kSummary) + 1;

float BaseValue(Kind kind, bool explained) {
  switch (kind) {
    case Kind::kError:
    case Kind::kSummary:
      return 1;
    case Kind::kName:
      return 0.8f;
    case Kind::kWarning:
      return explained ? 0.15f : 0.6f;
    case Kind::kRemark:
      return explained ? 0.06f : 0.25f;
  }
  return 0;
}

// A finding is worth less for each earlier one of its family and of its kind, and next to nothing
// if it repeats one.
std::vector<float> ValueFindings(const std::vector<Finding>& findings, bool failed) {
  struct Family {
    uint32_t size = 0;
    uint32_t seen = 0;
  };
  const auto key = [](const Finding& finding) {
    return finding.family + static_cast<uint64_t>(finding.kind);
  };
  absl::flat_hash_map<uint64_t, Family> families;
  bool explained = false;
  for (const Finding& finding : findings) {
    ++families[key(finding)].size;
    explained = explained || (failed && finding.kind == Kind::kError);
  }

  std::vector<float> values(findings.size());
  absl::flat_hash_set<uint64_t> said;
  float earlier[kKinds] = {};
  const auto weigh = [&](size_t index) {
    constexpr uint32_t kFamilyLimit = 64;
    const Finding& finding = findings[index];
    Family& family = families[key(finding)];
    if (family.seen >= kFamilyLimit || !said.insert(finding.identity + key(finding)).second) return;
    // The members of a small family are separate mistakes. Those of a flood are one.
    const float decay = family.size <= 6 ? 0.3f : family.size <= 16 ? 1 : 4;
    const float novelty =
        1 / (1 + decay * family.seen * std::sqrt(static_cast<float>(family.seen)));
    ++family.seen;
    float& count = earlier[static_cast<size_t>(finding.kind)];
    values[index] = BaseValue(finding.kind, explained) * novelty / (1 + count / 16);
    count += novelty;
  };
  for (size_t i = 0; i < findings.size(); ++i) {
    if (findings[i].kind != Kind::kSummary) weigh(i);
  }
  for (size_t i = findings.size(); i-- > 0;) {
    if (findings[i].kind == Kind::kSummary) weigh(i);
  }
  return values;
}

// A CI job's log has many commands, and most reports in it are from those that succeeded. The
// ranker is trained to tell which.
bool IsJobLog(const Sheet& sheet) {
  for (size_t row = 0; row < sheet.size(); ++row) {
    const absl::string_view text = sheet.text(row);
    if (StartsAny(text, "##[", "travis_", "section_start:", "[Pipeline] ",
                  "Running with gitlab-runner") ||
        (Starts(text, "The command \"") && Has(text, " exited with "))) {
      return true;
    }
  }
  return false;
}

// What each row is worth by its structure alone.
std::vector<float> ValueRows(const Sheet& sheet, bool failed) {
  const std::vector<float> findings = ValueFindings(sheet.findings(), failed);
  std::vector<float> rows(sheet.size());
  for (const Part& part : sheet.parts()) {
    rows[part.row] = std::max(rows[part.row], findings[part.finding] * part.weight);
  }
  return rows;
}

}  // namespace
}  // namespace reports

std::vector<ContextLine> WeighReports(const Window& window, std::vector<float>& values) {
  reports::Sheet sheet(window);
  const bool job = window.failed && reports::IsJobLog(sheet);
  reports::ReadStackTraces(sheet);
  reports::ReadPytest(sheet);
  reports::ReadTestReports(sheet);
  reports::ReadToolMessages(sheet);
  reports::ReadDiagnostics(sheet);
  reports::ReadLogLines(sheet);
  const std::vector<float> rows = reports::ValueRows(sheet, window.failed);

  constexpr float kStructureShareInJob = 0.3f;
  // What is left of the ranker's value elsewhere, where a reader knew the row and where none did.
  constexpr float kKnownShare = 0.3f;
  constexpr float kUnknownShare = 0.6f;
  for (size_t row = 0; row < sheet.size(); ++row) {
    float& value = values[sheet[row].line];
    value = job ? value + kStructureShareInJob * rows[row]
                : value * (sheet[row].known ? kKnownShare : kUnknownShare) + rows[row];
  }

  std::vector<ContextLine> contexts;
  contexts.reserve(sheet.contexts().size());
  for (const reports::Context& context : sheet.contexts()) {
    contexts.push_back({sheet[context.row].line, sheet[context.message].line});
  }
  std::ranges::stable_sort(contexts, {}, &ContextLine::line);
  return contexts;
}

}  // namespace perch
