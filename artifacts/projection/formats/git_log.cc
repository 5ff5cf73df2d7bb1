// "git log" without patches: the newest commits, and those that stand out.

#include <utility>

#include "absl/strings/ascii.h"
#include "artifacts/projection/formats/lines.h"
#include "artifacts/projection/formats/novelty.h"
#include "artifacts/projection/formats/projectors.h"

namespace perch::formats {
namespace {

enum Role : uint32_t { kOther, kCommit, kSubject, kBody, kAuthor, kFile };

// As "--oneline" prints it, with or without "--graph".
bool IsOneLineCommit(absl::string_view line) {
  line.remove_prefix(
      CountLeading(line, [](char c) { return c == '*' || c == '|' || c == ' ' || c == '/'; }));
  const size_t digits = CountLeading(line, absl::ascii_isxdigit);
  return digits >= 7 && digits <= 40 && digits + 1 < line.size() && line[digits] == ' ' &&
         line[digits + 1] != ' ';
}

bool IsCommitLine(absl::string_view line) {
  return absl::StartsWith(line, "commit ") &&
         CountLeading(line.substr(7), absl::ascii_isxdigit) >= 7;
}

class GitLogProjector final : public Projector {
 public:
  explicit GitLogProjector(bool one_line) : one_line_(one_line) {}

  absl::string_view format() const override { return "git-log"; }

  void Choose(const Window& window, std::vector<Pick>& picks) override {
    const size_t count = window.lines.size();
    std::vector<Role> roles(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::string_view line = TextOf(window, i);
      roles[i] = RoleOf(line);
      if (roles[i] > kCommit) novelty_.Add(line, roles[i]);
    }
    const std::vector<Novelty::Verdict> verdicts = novelty_.Judge();
    auto verdict = verdicts.begin();
    std::vector<float> values(count);
    size_t commit = count;
    size_t subject = count;
    for (size_t i = 0; i < count; ++i) {
      if (roles[i] == kCommit) {
        commit = i;
        subject = count;
      }
      if (roles[i] == kSubject) subject = i;
      if (roles[i] <= kCommit) continue;
      values[i] = Weigh(roles[i], window.lines[i].text, *verdict++);
      const size_t bytes = window.lines[i].text.size();
      if (subject != i) RaiseLabel(window, subject, values[i], bytes, values);
      RaiseLabel(window, commit, values[i] * 0.85F, bytes, values);
    }
    if (!one_line_) PickHeadings(window, roles, values, picks);
    PickLines(window, values, picks);
  }

 private:
  // Makes one pick of each commit's lines up to its subject, at the subject's value per byte.
  static void PickHeadings(const Window& window, const std::vector<Role>& roles,
                           std::vector<float>& values, std::vector<Pick>& picks) {
    size_t commit = roles.size();
    for (size_t i = 0; i < roles.size(); ++i) {
      if (roles[i] == kCommit) commit = i;
      if (roles[i] != kSubject || commit > i) continue;
      const size_t begin = window.lines[commit].begin;
      const size_t end = window.lines[i].end;
      if (end - begin > window.budget / 2) continue;
      const float value = values[i] * Cost(end - begin) / Cost(window.lines[i].text.size());
      std::fill(values.begin() + commit, values.begin() + i + 1, 0);
      PickBytes(window, begin, end, value, picks);
      commit = roles.size();
    }
  }

  Role RoleOf(absl::string_view line) {
    if (one_line_) return IsOneLineCommit(line) ? kSubject : kOther;
    if (IsCommitLine(line)) {
      has_subject_ = false;
      return kCommit;
    }
    if (absl::StartsWith(line, "Author:")) return kAuthor;
    if (Trim(line).empty() || StartsWithAny(line, {"Date:", "Merge:"})) return kOther;
    if (!absl::StartsWith(line, "    ")) return kFile;
    return std::exchange(has_subject_, true) ? kBody : kSubject;
  }

  float Weigh(Role role, absl::string_view line, const Novelty::Verdict& verdict) {
    float value = verdict.standout * (role == kSubject ? 1.5F : 0.6F);
    if (role == kAuthor) return value + (commits_ == 0 ? 0.2F : 0);
    if (role == kFile) return value;
    if (role == kSubject) {
      value += 0.006F * Cost(line.size()) * Fading(commits_++, 4) * Fading(verdict.repeats, 1);
      if (verdict.alarming) value *= 1.5F;
    }
    if (verdict.repeats < 4 &&
        ContainsAny(line, {"Revert ", "BREAKING", "!: ", "CVE-", "ecurity", "hotfix", "tag: "})) {
      value += 0.6F * Fading(marks_++, 3);
    }
    return value;
  }

  const bool one_line_;
  Novelty novelty_;
  bool has_subject_ = false;
  size_t commits_ = 0;
  size_t marks_ = 0;
};

}  // namespace

std::unique_ptr<Projector> RecogniseGitLog(const Specimen& specimen) {
  const auto& lines = specimen.lines;
  if (specimen.window.failed || lines.size() < 3) return nullptr;
  if (IsCommitLine(lines[0]) && StartsWithAny(lines[1], {"Author:", "Merge:"}) &&
      !specimen.looks_like_log) {
    return std::make_unique<GitLogProjector>(/*one_line=*/false);
  }
  size_t commits = 0;
  size_t decimal = 0;
  for (const absl::string_view line : lines) {
    if (IsOneLineCommit(line)) {
      ++commits;
      // A log may start its lines with the seconds since 1970.
      if (CountLeading(line, IsDigit) == line.find(' ')) ++decimal;
    } else if (std::ranges::any_of(line, IsNameByte)) {
      return nullptr;
    }
  }
  if (decimal * 2 >= commits) return nullptr;
  return std::make_unique<GitLogProjector>(/*one_line=*/true);
}

}  // namespace perch::formats
