#include "supervisor/sessions/session_projection.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "artifacts/projection/credentials.h"
#include "artifacts/projection/projection.h"
#include "base/text.h"
#include "policy/limits.h"

namespace perch {
namespace {

// A result should not wait long for its projection. ProjectArtifact looks at everything.
constexpr uint64_t kMaxScannedBytes = 32 << 20;
// Less than this shows nothing of a part but its ref.
constexpr size_t kUsefulBytes = 160;

// An artifact, or a list that the session's own fields have in full.
struct Part {
  uint64_t size() const {
    return artifact.size() +
           std::accumulate(items.begin(), items.end(), size_t{0},
                           [](size_t sum, const auto& item) { return sum + item.size(); });
  }

  std::string heading;
  // Where the budget cannot serve every part, the lowest goes first.
  int importance = 0;
  v1::ArtifactRef artifact;
  std::vector<std::string> items;
  size_t item_count = 0;
  std::string text;
};

Part ChangedFiles(const v1::Session& session) {
  Part part{.heading = "[changed files]\n", .importance = 1};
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
  Part part{.heading = "[failed commands, latest first]\n"};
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
  std::vector<Part> parts = {{"", 3, agent ? session.final_message() : session.stdout()},
                             ChangedFiles(session),
                             FailedCommands(session)};
  if (!agent || !succeeded) parts.push_back({"[stderr]\n", succeeded ? 2 : 4, session.stderr()});
  if (session.has_verification() && !session.verification().passed()) {
    parts.push_back({"[check]\n", 5, session.verification().output()});
  }
  std::erase_if(parts, [](const Part& part) { return part.size() == 0; });
  return parts;
}

// Returns whether it had to drop any.
bool DropWhatCannotBeShown(std::vector<Part>& parts, size_t budget) {
  const auto needed = [&parts] {
    size_t bytes = 0;
    for (const Part& part : parts) {
      bytes += part.heading.size() + 1 + std::min<uint64_t>(part.size(), kUsefulBytes);
    }
    return bytes;
  };
  const size_t count = parts.size();
  while (parts.size() > 1 && needed() > budget) {
    parts.erase(std::ranges::min_element(parts, {}, &Part::importance));
  }
  if (parts.size() == 1 && needed() > budget) parts[0].heading.clear();
  return parts.size() < count;
}

v1::Projection ProjectList(const Part& part, size_t budget) {
  const auto more = [](size_t count) {
    return count == 0 ? "" : absl::StrCat("[… ", count, " more]\n");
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

}  // namespace

absl::StatusOr<v1::Projection> ProjectSession(const v1::Session& session, const Sealer& sealer,
                                              const Compressor* compressor) {
  const uint32_t asked = session.spec().projection_budget_bytes();
  size_t left = asked == 0 ? kDefaultProjectionBytes : asked;
  std::vector<Part> parts = PartsOf(session);
  bool truncated = DropWhatCannotBeShown(parts, left);
  bool masked = false;
  for (const Part& part : parts) left -= part.heading.size() + (&part == &parts.back() ? 0 : 1);

  // The smallest goes first, so that what it does not need of its share passes to the others.
  std::vector<Part*> order;
  order.reserve(parts.size());
  for (Part& part : parts) order.push_back(&part);
  std::ranges::stable_sort(order, {}, &Part::size);
  v1::Projection largest;
  for (size_t done = 0; done < order.size(); ++done) {
    Part& part = *order[done];
    const size_t share = left / (order.size() - done);
    v1::Projection shown;
    if (part.items.empty()) {
      PERCH_ASSIGN_OR_RETURN(ArtifactReader content, sealer.Open(part.artifact));
      PERCH_ASSIGN_OR_RETURN(
          shown, Project(content, {.budget = share,
                                   .failed = session.state() != v1::SESSION_STATE_SUCCEEDED,
                                   .max_scanned_bytes = kMaxScannedBytes,
                                   .compressor = compressor}));
      largest = shown;
    } else {
      shown = ProjectList(part, share);
    }
    part.text = shown.text();
    left -= part.text.size();
    truncated |= shown.truncated();
    masked |= shown.masked();
  }

  std::string text;
  for (const Part& part : parts) {
    absl::StrAppend(&text, text.empty() || text.ends_with('\n') ? "" : "\n", part.heading,
                    part.text);
  }
  largest.set_text(std::move(text));
  largest.set_truncated(truncated);
  largest.set_masked(masked);
  return largest;
}

}  // namespace perch
