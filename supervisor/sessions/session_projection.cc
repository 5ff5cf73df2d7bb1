#include "supervisor/sessions/session_projection.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "artifacts/projection/credentials.h"
#include "artifacts/projection/projection.h"
#include "base/text.h"
#include "policy/limits.h"
#include "policy/style/filler.h"

namespace perch {
namespace {

// A result should not wait long for its projection. ProjectArtifact looks at everything.
constexpr uint64_t kMaxScannedBytes = 32 << 20;
// Less than this shows nothing of a part but its ref.
constexpr size_t kUsefulBytes = 160;
constexpr size_t kFailureWeight = 4;

// An artifact, or a list that the session's own fields have in full.
struct Part {
  uint64_t size() const {
    return artifact.size() +
           std::accumulate(items.begin(), items.end(), size_t{0},
                           [](size_t sum, const auto& item) { return sum + item.size(); });
  }

  std::string name;
  std::string heading;
  // Where the budget cannot serve every part, the lowest goes first.
  int importance = 0;
  v1::ArtifactRef artifact;
  std::vector<std::string> items;
  size_t item_count = 0;
  // Its share of the budget, in proportion.
  size_t weight = 1;
  v1::Projection shown;
};

Part ChangedFiles(const v1::Session& session) {
  Part part{.name = "changed files", .heading = "[changed files]\n", .importance = 1};
  for (const v1::FileChange& change : session.changed_files()) {
    const char* letter = change.kind() == v1::FILE_CHANGE_KIND_ADDED     ? "A "
                         : change.kind() == v1::FILE_CHANGE_KIND_DELETED ? "D "
                                                                         : "M ";
    part.items.push_back(absl::StrCat(letter, MaskCredentials(OneLine(change.path(), 300)), "\n"));
  }
  part.item_count = session.changed_file_count();
  return part;
}

Part FailedCommands(const v1::Session& session) {
  Part part{.name = "failed commands", .heading = "[failed commands, latest first]\n"};
  for (const v1::FailedCommand& failed : session.failed_commands()) {
    const std::string code =
        failed.has_exit_code() ? absl::StrCat(" (exit ", failed.exit_code(), ")") : "";
    part.items.insert(part.items.begin(), absl::StrCat(failed.command(), code, "\n"));
  }
  part.item_count = part.items.size();
  return part;
}

// In the order shown.
std::vector<Part> PartsOf(const v1::Session& session) {
  const bool agent = session.spec().has_agent();
  const bool succeeded = session.executor_succeeded();
  std::vector<Part> parts = {agent ? Part{"final message", "", 3, session.final_message()}
                                   : Part{"stdout", "", 3, session.stdout()},
                             ChangedFiles(session), FailedCommands(session)};
  if (!agent || !succeeded) {
    parts.push_back({"stderr", "[stderr]\n", succeeded ? 2 : 4, session.stderr()});
  }
  if (session.has_verification() && !session.verification().passed()) {
    parts.push_back({"check", "[check]\n", 5, session.verification().output()});
  }
  std::erase_if(parts, [](const Part& part) { return part.size() == 0; });
  return parts;
}

// Returns the line that names what it dropped, which is part of the budget.
std::string DropWhatCannotBeShown(std::vector<Part>& parts, size_t budget) {
  std::vector<std::string> dropped;
  std::string note;
  const auto needed = [&] {
    size_t bytes = note.size();
    for (const Part& part : parts) {
      bytes += part.heading.size() + 1 + std::min<uint64_t>(part.size(), kUsefulBytes);
    }
    return bytes;
  };
  while (parts.size() > 1 && needed() > budget) {
    const auto least = std::ranges::min_element(parts, {}, &Part::importance);
    dropped.push_back(least->name);
    parts.erase(least);
    note = absl::StrCat("[not shown: ", absl::StrJoin(dropped, ", "), "]\n");
  }
  if (parts.size() == 1 && needed() > budget) {
    parts[0].heading.clear();
    // The ref of the last part matters more.
    if (note.size() + 1 + std::min<uint64_t>(parts[0].size(), parts[0].artifact.ref().size()) >
        budget)
      note.clear();
  }
  return note;
}

v1::Projection ProjectList(const Part& part, const std::string& session_id, size_t budget) {
  const auto more = [&](size_t count) -> std::string {
    if (count == 0) return "";
    if (part.items.size() < part.item_count) return absl::StrCat("[… ", count, " more]\n");
    return absl::StrCat("[… perch show --json ", session_id, " has ", count, " more]\n");
  };
  std::string text;
  size_t left = part.item_count;
  for (const std::string& item : part.items) {
    const bool all_fit = part.size() <= budget && part.items.size() == part.item_count;
    if (!all_fit && text.size() + item.size() + more(left - 1).size() > budget) break;
    text += item;
    --left;
  }
  v1::Projection projection;
  projection.set_truncated(left > 0);
  if (text.size() + more(left).size() <= budget) projection.set_text(text + more(left));
  return projection;
}

// Gives each part its `shown`, within `budget` together.
absl::Status ShareOut(const v1::Session& session, const Sealer& sealer,
                      const Compressor* compressor, size_t budget, std::vector<Part>& parts) {
  // The smallest goes first, so that what it does not need of its share passes to the others.
  std::vector<Part*> order;
  size_t weights = 0;
  size_t least = 0;
  const auto least_of = [](const Part& part) {
    return std::min<uint64_t>(part.size(), kUsefulBytes);
  };
  for (Part& part : parts) {
    order.push_back(&part);
    weights += part.weight;
    least += least_of(part);
  }
  std::ranges::stable_sort(order, {}, [](const Part* part) { return part->size() / part->weight; });
  for (Part* part : order) {
    least -= least_of(*part);
    // By weight, as long as that leaves every part enough to be useful.
    const size_t share =
        std::min<size_t>(std::max<size_t>(budget * part->weight / weights, least_of(*part)),
                         budget - std::min(budget, least));
    if (part->items.empty()) {
      PERCH_ASSIGN_OR_RETURN(ArtifactReader content, sealer.Open(part->artifact));
      PERCH_ASSIGN_OR_RETURN(
          part->shown, Project(content, {.budget = share,
                                         .failed = session.state() != v1::SESSION_STATE_SUCCEEDED,
                                         .max_scanned_bytes = kMaxScannedBytes,
                                         .compressor = compressor}));
    } else {
      part->shown = ProjectList(*part, session.id(), share);
    }
    budget -= part->shown.text().size();
    weights -= part->weight;
  }
  return absl::OkStatus();
}

// A projection has failures first, so one without such a word is of a stream that only chatters.
bool TellsOfFailure(const Part& part) {
  const std::string text = absl::AsciiStrToLower(part.shown.text());
  return std::ranges::any_of(
      std::array{"error", "fail", "fatal", "panic", "exception", "traceback", "not ok"},
      [&text](const char* word) { return absl::StrContains(text, word); });
}

// Returns whether a part that tells of a failure is cut while another stream only chatters, and
// then gives it more weight.
bool FavourFailures(std::vector<Part>& parts) {
  const auto chatters = [](const Part& part) {
    return part.items.empty() && part.shown.truncated() && !TellsOfFailure(part);
  };
  if (std::ranges::none_of(parts, chatters)) return false;
  bool changed = false;
  for (Part& part : parts) {
    if (!part.items.empty() || !part.shown.truncated() || !TellsOfFailure(part)) continue;
    part.weight = kFailureWeight;
    changed = true;
  }
  return changed;
}

// All but the text.
v1::Projection Summarise(const std::vector<Part>& parts) {
  v1::Projection all;
  uint64_t largest = 0;
  for (const Part& part : parts) {
    const v1::Projection& shown = part.shown;
    all.set_truncated(all.truncated() || shown.truncated());
    all.set_masked(all.masked() || shown.masked());
    all.set_unscanned_bytes(all.unscanned_bytes() + shown.unscanned_bytes());
    if (shown.projector() == v1::PROJECTOR_KIND_CAVEMAN ||
        all.projector() == v1::PROJECTOR_KIND_UNSPECIFIED) {
      all.set_projector(shown.projector());
    }
    if (all.projector_fault() == v1::PROJECTOR_FAULT_UNSPECIFIED) {
      all.set_projector_fault(shown.projector_fault());
      all.set_projector_fault_detail(shown.projector_fault_detail());
    }
    if (part.artifact.size() > largest) {
      largest = part.artifact.size();
      all.set_fidelity(shown.fidelity());
      all.set_format(shown.format());
    }
  }
  return all;
}

}  // namespace

absl::StatusOr<v1::Projection> ProjectSession(const v1::Session& session, const Sealer& sealer,
                                              const Compressor* compressor) {
  const uint32_t asked = session.spec().projection_budget_bytes();
  size_t budget = asked == 0 ? kDefaultProjectionBytes : asked;
  std::vector<Part> parts = PartsOf(session);
  const size_t part_count = parts.size();
  const std::string note = DropWhatCannotBeShown(parts, budget);
  budget -= note.size();
  // Each part may need a line feed, unless nothing follows it.
  for (const Part& part : parts) {
    budget -= part.heading.size() + (&part == &parts.back() && note.empty() ? 0 : 1);
  }

  PERCH_RETURN_IF_ERROR(ShareOut(session, sealer, compressor, budget, parts));
  // A compressor is too slow to be asked twice.
  if (session.state() != v1::SESSION_STATE_SUCCEEDED && compressor == nullptr &&
      FavourFailures(parts)) {
    PERCH_RETURN_IF_ERROR(ShareOut(session, sealer, compressor, budget, parts));
  }

  for (Part& part : parts) {
    if (session.style().sanitized() && part.artifact.ref() == session.final_message().ref()) {
      part.shown.set_text(DropFiller(part.shown.text()));
    }
  }

  v1::Projection projection = Summarise(parts);
  if (parts.size() < part_count) projection.set_truncated(true);
  std::string& text = *projection.mutable_text();
  const auto add = [&text](const std::string& more) {
    if (!more.empty())
      absl::StrAppend(&text, text.empty() || text.ends_with('\n') ? "" : "\n", more);
  };
  for (const Part& part : parts) add(part.heading + part.shown.text());
  add(note);
  return projection;
}

}  // namespace perch
