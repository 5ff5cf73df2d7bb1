// Unified diffs, alone or in "git show" and "git log -p": hand-written changes before generated
// ones, and the name of every file.

#include <cmath>
#include <utility>

#include "absl/strings/strip.h"
#include "artifacts/projection/formats/code.h"
#include "artifacts/projection/formats/file_index.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

constexpr size_t kNone = SIZE_MAX;
// A replacement that is no longer than this is shown whole or not at all.
constexpr size_t kShortRunLines = 6;
constexpr size_t kShortRunBytes = 600;

bool IsChange(absl::string_view line) {
  return !line.empty() && (line[0] == '+' || line[0] == '-');
}

bool IsFileHeader(absl::string_view line) {
  return StartsWithAny(
      line, {"diff ", "index ", "Index: ", "====", "new ", "old mode", "deleted file", "similarity",
             "rename ", "copy ", "Binary files", "Only in "});
}

bool IsCommitHeader(absl::string_view line) {
  return StartsWithAny(line,
                       {"commit ", "Author:", "Date:", "Merge:", "From ", "From:", "Subject:"});
}

// The path in a "+++", "---", "diff" or "Only in" line.
absl::string_view PathIn(absl::string_view line) {
  if (absl::ConsumePrefix(&line, "Only in ")) return line;
  if (absl::StartsWith(line, "diff ")) {
    const size_t second = line.rfind(" b/");
    return second != line.npos ? line.substr(second + 3) : line.substr(line.rfind(' ') + 1);
  }
  line = line.substr(4, line.find('\t', 4) - 4);
  return StartsWithAny(line, {"a/", "b/"}) ? line.substr(2) : line;
}

class DiffProjector final : public Projector {
 public:
  // With an index, gaps name their files. Without one, only the diff's own lines can.
  explicit DiffProjector(FileIndex* index) : index_(index) {}

  absl::string_view format() const override { return "diff"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    files_.assign(1, {.is_generated = !files_.empty() && files_.back().is_generated});
    runs_.clear();
    values_.assign(window.lines.size(), 0);
    Read(window, picks);
    after_old_name_ = absl::StartsWith(window.lines.back().text, "--- ");
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
    const Novelty::Verdict* verdict = verdicts.data();
    for (const Run& run : runs_) {
      WeighRun(window, run, verdict, picks);
      verdict += run.end - run.begin;
    }
    for (const File& file : files_) {
      if (file.name == kNone) continue;
      // No change is shown without its file's name, nor a name without its commit.
      float& value = values_[file.name];
      if (index_ != nullptr) {
        const Line& line = window.lines[file.name];
        // An earlier window has counted the first file.
        if (&file != files_.data())
          index_->Add(window.offset + line.end - 1, PathIn(line.text), file.is_generated);
      } else {
        value = file.is_generated ? 0.5F : 1 - 0.5F * Fading(file.changes, 20);
      }
      RaiseLabel(window, file.name, file.density * Cost(0), 0, values_);
      RaiseLabel(window, file.commit, value, window.lines[file.name].text.size(), values_);
    }
    PickLines(window, values_, picks);
  }

 private:
  struct File {
    // The shortest line that names it.
    size_t name = kNone;
    size_t commit = kNone;
    bool is_generated = false;
    size_t changes = 0;
    // The highest value per byte among its changes.
    float density = 0;
  };

  // Changed lines in a row.
  struct Run {
    size_t begin;
    size_t end;
    size_t file;
    size_t hunk;
  };

  void Read(const Window& window, std::vector<Pick>& picks) {
    size_t hunk = kNone;
    size_t commit = kNone;
    for (size_t i = 0; i < window.lines.size(); ++i) {
      const absl::string_view line = TextOf(window, i);
      if (line.empty()) continue;
      if (absl::StartsWith(line, "--- ") && i + 1 < window.lines.size() &&
          absl::StartsWith(window.lines[i + 1].text, "+++ ")) {
        if (named_) files_.push_back({.commit = commit});
        Name(window, absl::StartsWith(window.lines[i + 1].text, "+++ /dev/null") ? i : i + 1);
        named_ = true;
        ++i;
      } else if (i == 0 && after_old_name_ && absl::StartsWith(line, "+++ ")) {
        if (std::exchange(named_, true)) files_.emplace_back();
        Name(window, i);
      } else if (in_hunk_ && IsChange(line)) {
        AddChange(i, hunk, line.substr(1));
      } else if (in_hunk_ && (line[0] == ' ' || line[0] == '\\')) {
        continue;
      } else if (absl::StartsWith(line, "@@")) {
        hunk = i;
        in_hunk_ = named_ = true;
      } else if (StartsWithAny(line, {"diff ", "Only in "})) {
        files_.push_back({.commit = commit});
        Name(window, i);
        in_hunk_ = false;
        named_ = line[0] != 'd';
      } else if (StartsWithAny(line, {"commit ", "From "})) {
        commit = i;
        values_[i] = 0.7F;
        in_hunk_ = false;
        message_lines_ = 0;
      } else if (StartsWithAny(
                     line, {"new file", "deleted file", "rename from", "old mode", "new mode"})) {
        // It means nothing without the line that names its file.
        const size_t first = std::min(files_.back().name, i);
        const float value = line[0] == 'n' ? 0.2F * Fading(additions_++, 2) : 0.4F;
        PickBytes(window, window.lines[first].begin, window.lines[i].end, value, picks);
      } else if (absl::StartsWith(line, "Subject:") ||
                 (absl::StartsWith(line, "    ") && message_lines_++ == 0)) {
        values_[i] = 1;
      } else if (absl::StrContains(line, " changed, ")) {
        values_[i] = 0.7F;
      } else if (!IsFileHeader(line)) {
        values_[i] = in_hunk_ ? Fading(strays_++, 2) : 0.1F * Fading(message_lines_, 4);
      }
    }
  }

  void Name(const Window& window, size_t index) {
    const absl::string_view line = window.lines[index].text;
    files_.back().name = index;
    files_.back().is_generated = IsGeneratedPath(line.substr(0, line.find('\t')));
  }

  void AddChange(size_t index, size_t hunk, absl::string_view text) {
    File& file = files_.back();
    if (file.changes++ < 5 && ContainsAny(text, {"DO NOT EDIT", "@generated"})) {
      file.is_generated = true;
    }
    if (runs_.empty() || runs_.back().end != index) {
      runs_.push_back({index, index, files_.size() - 1, hunk});
    }
    ++runs_.back().end;
    novelty_.Add(text, file.is_generated ? 1 : 0);
  }

  void WeighRun(const Window& window, const Run& run, const Novelty::Verdict* verdicts,
                std::vector<Pick>& picks) {
    File& file = files_[run.file];
    // A line counts for more in a small change than in a large one.
    const float usual = (file.is_generated ? 0.01F : 0.5F) / std::sqrt(file.changes + 1.0F);
    float sum = 0;
    float best = 0;
    for (size_t i = run.begin; i < run.end; ++i) {
      const absl::string_view text = window.lines[i].text.substr(1);
      const Novelty::Verdict& verdict = verdicts[i - run.begin];
      float value = usual * std::min<size_t>(Trim(text).size(), 40) / 40;
      if (file.is_generated) {
        value += verdict.standout * 0.4F;
      } else {
        if (verdict.repeats < 8 && IsDefinition(text)) value *= 2.5F;
        if (IsComment(text) || IsImport(text)) value /= 2;
        if (IsMarked(text)) value += 0.6F * Fading(marks_++, 4);
        value += verdict.standout * verdict.standout * 4;
      }
      values_[i] = value * Fading(verdict.repeats, 2);
      sum += values_[i];
      best = std::max(best, values_[i]);
      file.density = std::max(file.density, values_[i] / Cost(text.size() / 2));
    }
    if (run.hunk != kNone) {
      // A heading with only line numbers says little by itself.
      const float share = absl::EndsWith(window.lines[run.hunk].text, "@@") ? 0.15F : 0.5F;
      values_[run.hunk] = std::max(values_[run.hunk], best * share);
    }
    const size_t begin = window.lines[run.begin].begin;
    const size_t end = window.lines[run.end - 1].end;
    if (run.end - run.begin <= kShortRunLines &&
        end - begin <= std::min(kShortRunBytes, window.budget / 3)) {
      std::fill(values_.begin() + run.begin, values_.begin() + run.end, 0);
      PickBytes(window, begin, end, sum, picks);
    }
  }

  FileIndex* const index_;
  Novelty novelty_;
  bool in_hunk_ = false;
  // False from a "diff" line until its file's "+++" line or first hunk.
  bool named_ = true;
  // The last window ended in what may be a file's "---" line.
  bool after_old_name_ = false;
  size_t message_lines_ = 0;
  size_t additions_ = 0;
  size_t marks_ = 0;
  size_t strays_ = 0;

  // Of this window. The first file is the one that the last window ended in.
  std::vector<File> files_;
  std::vector<Run> runs_;
  std::vector<float> values_;
};

}  // namespace

std::unique_ptr<Projector> RecogniseDiff(const Specimen& specimen) {
  const absl::string_view first = specimen.lines[0];
  const bool is_stat = first[0] == ' ' && absl::StrContains(first, " | ");
  if (!IsFileHeader(first) && !IsCommitHeader(first) && !absl::StartsWith(first, "--- ") &&
      !is_stat) {
    return nullptr;
  }
  const size_t others = std::ranges::count_if(specimen.lines, [](absl::string_view line) {
    return !StartsWithAny(line, {"+", "-", " ", "@@", "\\"}) && !IsFileHeader(line) &&
           !IsCommitHeader(line);
  });
  // The message of a patch for mailing is not indented.
  const size_t allowed = specimen.lines.size() / (absl::StartsWith(first, "From ") ? 3 : 100);
  if (others > allowed || !ContainsAny(specimen.window.raw, {"@@ -", "diff --git "}))
    return nullptr;
  return std::make_unique<DiffProjector>(specimen.files);
}

}  // namespace perch::formats
