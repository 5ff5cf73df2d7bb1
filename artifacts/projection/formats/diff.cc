// Unified diffs, alone or in "git show" and "git log -p": the name of every file, then hand-written
// changes before generated ones.

#include <cmath>

#include "artifacts/projection/formats/code.h"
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

class DiffProjector final : public Projector {
 public:
  absl::string_view format() const override { return "diff"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    files_ = {{.is_generated = !files_.empty() && files_.back().is_generated}};
    runs_.clear();
    values_.assign(window.lines.size(), 0);
    Read(window);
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
      value = file.is_generated ? 0.5F : 1 - 0.5F * Fading(file.changes, 20);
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

  void Read(const Window& window) {
    size_t hunk = kNone;
    size_t commit = kNone;
    bool named = true;
    for (size_t i = 0; i < window.lines.size(); ++i) {
      const absl::string_view line = TextOf(window, i);
      if (line.empty()) continue;
      if (absl::StartsWith(line, "--- ") && i + 1 < window.lines.size() &&
          absl::StartsWith(window.lines[i + 1].text, "+++ ")) {
        if (named) files_.push_back({.commit = commit});
        Name(window, absl::StartsWith(window.lines[i + 1].text, "+++ /dev/null") ? i : i + 1);
        named = true;
        ++i;
      } else if (in_hunk_ && IsChange(line)) {
        AddChange(i, hunk, line.substr(1));
      } else if (in_hunk_ && (line[0] == ' ' || line[0] == '\\')) {
        continue;
      } else if (absl::StartsWith(line, "@@")) {
        hunk = i;
        in_hunk_ = named = true;
      } else if (StartsWithAny(line, {"diff ", "Only in "})) {
        files_.push_back({.commit = commit});
        Name(window, i);
        in_hunk_ = false;
        named = line[0] != 'd';
      } else if (StartsWithAny(line, {"commit ", "From "})) {
        commit = i;
        values_[i] = 0.7F;
        in_hunk_ = false;
        message_lines_ = 0;
      } else if (StartsWithAny(
                     line, {"new file", "deleted file", "rename from", "old mode", "new mode"})) {
        values_[i] = 0.1F;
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
    if (run.hunk != kNone) values_[run.hunk] = std::max(values_[run.hunk], best / 2);
    const size_t begin = window.lines[run.begin].begin;
    const size_t end = window.lines[run.end - 1].end;
    if (run.end - run.begin <= kShortRunLines &&
        end - begin <= std::min(kShortRunBytes, window.budget / 3)) {
      std::fill(values_.begin() + run.begin, values_.begin() + run.end, 0);
      PickBytes(window, begin, end, sum, picks);
    }
  }

  Novelty novelty_;
  bool in_hunk_ = false;
  size_t message_lines_ = 0;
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
  return std::make_unique<DiffProjector>();
}

}  // namespace perch::formats
