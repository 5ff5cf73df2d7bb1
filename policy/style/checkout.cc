#include "policy/style/checkout.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr std::array kRequiredSkills = {"caveman",       "caveman-commit",   "caveman-review",
                                        "caveman-stats", "caveman-compress", "caveman-help",
                                        "cavecrew"};

absl::Status Fault(absl::string_view what) { return absl::FailedPreconditionError(what); }

// Nothing if there is no such file. base/files.h would put the path into an error.
absl::StatusOr<std::optional<std::string>> ReadInside(const std::string& root,
                                                      const std::string& relative) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(JoinPath(root, relative), error);
  if (error.value() == ENOENT || error.value() == ENOTDIR) return std::nullopt;
  if (error) return Fault(error.message());
  if (!absl::StartsWith(path, root + "/")) return Fault("a link leads out of the checkout");
  if (!std::filesystem::is_regular_file(path, error)) return Fault("it is not a regular file");

  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file.valid()) return ErrnoError("cannot open it");
  const absl::StatusOr<std::string> bytes = ReadAll(file.get(), kMaxSkillBytes);
  if (absl::IsOutOfRange(bytes.status())) return Fault("it is larger than 256 KiB");
  PERCH_RETURN_IF_ERROR(bytes.status());
  if (!IsValidUtf8(*bytes) || absl::StrContains(*bytes, '\0')) return Fault("it is not UTF-8 text");
  return absl::StrReplaceAll(StripBom(*bytes), {{"\r\n", "\n"}});
}

absl::StatusOr<StyleTexts::SkillText> ParseSkill(const std::string& text) {
  static const RE2 kLayout(R"((?s)---[ \t]*\n(.*?\n)---[ \t]*(?:\n|$)(.*))");
  std::string front_matter;
  StyleTexts::SkillText skill;
  if (!RE2::FullMatch(text, kLayout, &front_matter, &skill.body)) {
    return Fault("it does not start with front matter between two lines of ---");
  }
  if (front_matter.size() > kMaxFrontMatterBytes) {
    return Fault("its front matter is larger than 16 KiB");
  }
  try {
    const YAML::Node keys = YAML::Load(front_matter);
    if (keys.IsMap()) skill.description = keys["description"].as<std::string>("");
  } catch (const YAML::Exception& error) {
    // The library's message may quote the file.
    return Fault(absl::StrCat("its front matter is not valid YAML at line ", error.mark.line + 2));
  }
  skill.description = OneLine(skill.description, kMaxFrontMatterBytes);
  if (skill.description.empty()) return Fault("its front matter has no description");
  if (absl::StripAsciiWhitespace(skill.body).empty()) return Fault("it has no instructions");
  return skill;
}

absl::Status AddSkill(const std::string& root, const std::string& name,
                      std::map<std::string, StyleTexts::SkillText>& skills) {
  static const RE2 kName(R"([\w.-]{1,64})");
  PERCH_ASSIGN_OR_RETURN(const std::optional<std::string> text,
                         ReadInside(root, absl::StrCat("skills/", name, "/SKILL.md")));
  if (!text.has_value()) return absl::OkStatus();
  if (!RE2::FullMatch(name, kName)) {
    return Fault("a skill's name has up to 64 letters, digits, dots, dashes and underscores");
  }
  PERCH_ASSIGN_OR_RETURN(skills[name], ParseSkill(*text));
  return absl::OkStatus();
}

// Whether `text` mentions a level other than `level`. "full" and "micro" are ordinary words unless
// they are marked as names, and so is the "ultra" of "ultra-short".
bool MentionsOtherLevel(absl::string_view text, const std::string& level) {
  static const RE2 kMention(
      R"((wenyan(?:-\w+)?)|\b(lite|ultra)(?:$|[^\w-])|)"
      R"((?:[*`"'|=/]|caveman[ -]|(?:default|level|mode)s?(?::| is| to)? )(full|micro)(?:$|[^\w -])|)"
      R"(\b(full|micro)(?: (?:mode|level|intensity|is the default|\(default)|[*`|]))");
  const std::string lower = absl::AsciiStrToLower(text);
  re2::StringPiece rest(lower);
  std::array<std::string, 4> names;
  while (RE2::FindAndConsume(&rest, kMention, &names[0], &names[1], &names[2], &names[3])) {
    if (absl::StrJoin(names, "") != level) return true;
  }
  return false;
}

bool HasSavingFigure(const std::string& text) {
  static const RE2 kFigure(R"((?i)\d ?(?:%|％)|per ?cent\b|\b\d/\d (?:of )?the\b|~\d+k? tokens|)"
                           R"(\d[x×] (?:fewer|less|small|cheap|short))");
  return RE2::PartialMatch(text, kFigure);
}

bool SpeaksOfSaving(const std::string& text) {
  static const RE2 kSaving(
      R"((?i)\b(?:sav|cut|reduc|small|fewer|less|short|cheap|compress|shrink|token|cost|size))");
  return RE2::PartialMatch(text, kSaving);
}

// `near_saving` is about the lines around too, since a sentence may be wrapped.
std::string KeepSentences(const std::string& text, const std::string& level, bool near_saving) {
  static const RE2 kSentence(R"((.+?(?:[.!?]["')*]*(?: +|$)|。|$)))");
  re2::StringPiece rest(text);
  std::string kept;
  for (std::string sentence; RE2::Consume(&rest, kSentence, &sentence);) {
    if (!MentionsOtherLevel(sentence, level) && !(near_saving && HasSavingFigure(sentence))) {
      kept += sentence;
    }
  }
  return kept == text ? kept : std::string(absl::StripTrailingAsciiWhitespace(kept));
}

// The level that a table's row or an example's bullet is about. Empty for any other line.
std::string LevelOfLine(const std::string& line) {
  static const RE2 kLabel(
      R"((?i)\s*(?:\||[-*+] )\s*[*`]*((?:wenyan-)?(?:lite|full|ultra)|wenyan|micro)[*`]*\s*[|:])");
  re2::StringPiece rest(line);
  std::string name;
  RE2::Consume(&rest, kLabel, &name);
  absl::AsciiStrToLower(&name);
  return name == "wenyan" ? "wenyan-full" : name;
}

bool IsRow(absl::string_view line) {
  return absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "|");
}

// Empty if nothing is left.
std::string FilterLine(const std::string& line, const std::string& level, bool near_saving) {
  if (const std::string about = LevelOfLine(line); !about.empty() && about != level) return "";
  if (!IsRow(line)) return KeepSentences(line, level, near_saving);
  std::vector<std::string> cells = absl::StrSplit(line, " | ");
  for (std::string& cell : cells) cell = KeepSentences(cell, level, near_saving);
  std::string row = cells[0].empty() ? "" : absl::StrJoin(cells, " | ");
  if (!row.empty() && line.back() == '|' && row.back() != '|') row += " |";
  return row;
}

}  // namespace

absl::StatusOr<std::map<std::string, StyleTexts::SkillText>> ReadCheckout(const std::string& root) {
  std::error_code error;
  const std::string real_root = std::filesystem::canonical(root, error);
  if (error) return Fault("cannot open style.checkout: " + error.message());
  absl::StatusOr<std::vector<std::string>> names = ListDirectory(JoinPath(real_root, "skills"));
  if (!names.ok()) return Fault("style.checkout has no readable folder called skills");
  std::ranges::sort(*names);

  std::map<std::string, StyleTexts::SkillText> skills;
  for (const std::string& name : *names) {
    if (const absl::Status added = AddSkill(real_root, name, skills); !added.ok()) {
      return Fault(absl::StrCat("skills/", OneLine(name, 64),
                                "/SKILL.md in style.checkout: ", added.message()));
    }
  }
  std::vector<std::string> missing;
  for (const char* name : kRequiredSkills) {
    if (!skills.contains(name)) missing.emplace_back(name);
  }
  if (missing.empty()) return skills;
  return Fault("style.checkout lacks required skills: " + absl::StrJoin(missing, ", "));
}

FilteredText FilterUpstream(absl::string_view markdown, const UpstreamFilter& filter) {
  static const RE2 kHeading(R"((#{1,6}) +(.*))");
  static const RE2 kClarityTitle(R"((?i)auto.?clarity)");
  static const RE2 kExampleStart(R"(^(?:Examples?\b|Not: |Yes: ))");
  static const RE2 kFence(R"(^\s*(?:```|~~~))");
  const std::vector<std::string> lines = absl::StrSplit(markdown, '\n');
  FilteredText result;
  bool in_fence = false;
  bool in_example = false;
  // The depth of the heading whose section is being left out.
  size_t skipped_depth = 0;
  for (size_t at = 0; at < lines.size(); ++at) {
    const std::string& line = lines[at];
    const bool is_blank = absl::StripAsciiWhitespace(line).empty();
    std::string marks;
    std::string title;
    if (RE2::PartialMatch(line, kFence)) in_fence = !in_fence;
    if (!in_fence && RE2::FullMatch(line, kHeading, &marks, &title) &&
        (skipped_depth == 0 || marks.size() <= skipped_depth)) {
      const bool is_clarity = RE2::PartialMatch(title, kClarityTitle);
      const bool is_skipped = (is_clarity && !filter.keeps_auto_clarity) ||
                              (!filter.keeps_examples && RE2::PartialMatch(title, kExampleStart)) ||
                              MentionsOtherLevel("*" + title + "*", filter.level);
      skipped_depth = is_skipped ? marks.size() : 0;
      result.has_auto_clarity |= is_clarity && !is_skipped;
      in_example = false;
    }
    if (!in_fence) in_example = !is_blank && (in_example || RE2::PartialMatch(line, kExampleStart));
    const bool is_example = in_example || (!IsRow(line) && !LevelOfLine(line).empty());
    if (skipped_depth > 0 || (is_example && !filter.keeps_examples)) continue;

    if (is_blank) {
      if (in_fence || !absl::EndsWith(result.text, "\n\n")) result.text += '\n';
      continue;
    }
    const bool near_saving = SpeaksOfSaving(line) || (at > 0 && SpeaksOfSaving(lines[at - 1])) ||
                             (at + 1 < lines.size() && SpeaksOfSaving(lines[at + 1]));
    const std::string kept = FilterLine(line, filter.level, near_saving);
    if (kept.empty()) continue;
    result.has_level_row |= IsRow(line) && !LevelOfLine(line).empty();
    absl::StrAppend(&result.text, kept, "\n");
  }
  absl::StripAsciiWhitespace(&result.text);
  return result;
}

}  // namespace perch
