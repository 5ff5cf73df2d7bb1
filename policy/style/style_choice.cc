#include "policy/style/style_choice.h"

#include <cmark.h>
#include <re2/re2.h>

#include <algorithm>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "policy/style/levels.h"

namespace perch {
namespace {

constexpr v1::StyleLevel kNoWish = v1::STYLE_LEVEL_UNSPECIFIED;
constexpr uint32_t kMaxBuilderFiles = 2;
constexpr size_t kMaxMessageBytes = 200;
constexpr int kMaxPlacesTried = 1000;

// The words of its extra arguments, such as "--allowedTools" and "WebSearch".
std::vector<absl::string_view> ExtraWords(const v1::AgentTask& task) {
  std::vector<absl::string_view> words;
  for (const std::string& argument : task.extra_args()) {
    for (const absl::string_view word : absl::StrSplit(argument, absl::ByAnyChar("=, \"(")))
      words.push_back(word);
  }
  return words;
}

bool HasSearchTool(const v1::Session& session, const StyleConfig& config) {
  std::vector<absl::string_view> names;
  bool is_forbidden = false;
  for (const absl::string_view word : ExtraWords(session.spec().agent())) {
    if (absl::StartsWith(word, "--")) is_forbidden = absl::StartsWith(word, "--disallowed");
    if (!is_forbidden) names.push_back(word);
  }
  for (const v1::KnowledgeSource& source : session.knowledge())
    names.insert(names.end(), {source.name(), source.group()});
  return std::ranges::any_of(config.search_tools, [&names](const std::string& tool) {
    return !tool.empty() && std::ranges::any_of(names, [&tool](absl::string_view name) {
      return absl::EqualsIgnoreCase(name, tool);
    });
  });
}

std::pair<v1::StyleLevel, v1::StyleReason> FirstWish(const StyleWishes& wishes,
                                                     const StyleConfig& config) {
  if (wishes.is_structured) return {v1::STYLE_LEVEL_OFF, v1::STYLE_REASON_STRUCTURED_OUTPUT};
  const bool may_default = config.enabled != false;
  // An arm takes the place of what would apply by itself, and yields to what a person asked for.
  const bool heeds_project = may_default && wishes.arm == kNoWish;
  for (const auto& wish :
       {std::pair(wishes.request, v1::STYLE_REASON_REQUEST),
        {heeds_project ? wishes.project : kNoWish, v1::STYLE_REASON_PROJECT},
        {wishes.chat, v1::STYLE_REASON_CHAT},
        {wishes.arm, v1::STYLE_REASON_CANARY},
        {may_default ? config.default_level : kNoWish, v1::STYLE_REASON_DEFAULT},
        {config.enabled == true ? v1::STYLE_LEVEL_FULL : kNoWish, v1::STYLE_REASON_ENABLED}}) {
    if (wish.first != kNoWish) return wish;
  }
  return {v1::STYLE_LEVEL_OFF, v1::STYLE_REASON_DISABLED};
}

bool IsTerse(v1::StyleLevel level) {
  return level != kNoWish && level != v1::STYLE_LEVEL_OFF && level != v1::STYLE_LEVEL_CONCISE;
}

// Whether each line, counting from 1, is in a block of code or a comment of several lines.
std::vector<bool> CodeLines(absl::string_view markdown) {
  std::vector<bool> is_code(std::ranges::count(markdown, '\n') + 2);
  const std::unique_ptr<cmark_node, void (*)(cmark_node*)> root(
      cmark_parse_document(markdown.data(), markdown.size(), CMARK_OPT_DEFAULT), cmark_node_free);
  const std::unique_ptr<cmark_iter, void (*)(cmark_iter*)> nodes(cmark_iter_new(root.get()),
                                                                 cmark_iter_free);
  while (cmark_iter_next(nodes.get()) != CMARK_EVENT_DONE) {
    cmark_node* node = cmark_iter_get_node(nodes.get());
    const cmark_node_type type = cmark_node_get_type(node);
    const absl::string_view html = type == CMARK_NODE_HTML_BLOCK
                                       ? absl::StripAsciiWhitespace(cmark_node_get_literal(node))
                                       : "";
    const bool is_comment = absl::StartsWith(html, "<!--") && absl::StrContains(html, '\n');
    if (type != CMARK_NODE_CODE_BLOCK && !is_comment) continue;
    const size_t last = std::min<size_t>(cmark_node_get_end_line(node), is_code.size() - 1);
    for (size_t line = cmark_node_get_start_line(node); line <= last; ++line) is_code[line] = true;
  }
  return is_code;
}

bool ReportsPlaceOrNone(const ProfileEvidence& evidence) {
  static const RE2 kPlace(R"(([\pL\pN_./@+-]+):\d+)");
  const absl::string_view message = absl::StripLeadingAsciiWhitespace(evidence.final_message);
  if (absl::StartsWithIgnoreCase(message, "No match")) return true;
  re2::StringPiece rest(message.data(), message.size());
  std::string path;
  for (int tried = 0; tried < kMaxPlacesTried && RE2::FindAndConsume(&rest, kPlace, &path);
       ++tried) {
    if (evidence.is_file(path)) return true;
  }
  return false;
}

}  // namespace

bool WantsStructuredOutput(const v1::AgentTask& task) {
  return task.structured_output() ||
         std::ranges::any_of(ExtraWords(task), [](absl::string_view word) {
           return word == "--json-schema" || word == "--output-schema";
         });
}

StyleWishes WishesOf(const v1::Session& session, const StyleConfig& config) {
  const v1::AgentTask& task = session.spec().agent();
  return {.request = task.style(),
          .arm = session.assignment().style(),
          .is_structured = WantsStructuredOutput(task),
          .has_search_tool = HasSearchTool(session, config)};
}

v1::SessionStyle ResolveStyle(const StyleWishes& wishes, const StyleConfig& config) {
  const auto [level, reason] = FirstWish(wishes, config);
  v1::SessionStyle style;
  style.set_reason(reason);
  style.set_level(level);
  if (wishes.has_search_tool && IsTerse(level) && level != v1::STYLE_LEVEL_LITE) {
    style.set_lightened_from(level);
    style.set_level(v1::STYLE_LEVEL_LITE);
  }
  return style;
}

absl::StatusOr<std::optional<v1::StyleLevel>> LevelSetBy(absl::string_view prompt,
                                                         const StyleConfig& config) {
  prompt = absl::StripAsciiWhitespace(StripBom(prompt));
  if (prompt.size() > kMaxMessageBytes || absl::StrContains(prompt, '\n')) return std::nullopt;
  while (absl::ConsumeSuffix(&prompt, ".") || absl::ConsumeSuffix(&prompt, "!")) {
  }
  const std::string lower = absl::AsciiStrToLower(prompt);
  const std::vector<std::string> words =
      absl::StrSplit(lower, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  const std::string message = absl::StrJoin(words, " ");
  if (message == "stop caveman" || message == "normal mode") return v1::STYLE_LEVEL_OFF;
  if (message == "/caveman" || message == "/caveman on" || message == "talk like caveman") {
    return IsTerse(config.default_level) ? config.default_level : v1::STYLE_LEVEL_FULL;
  }
  if (words.size() != 2 || words[0] != "/caveman") return std::nullopt;
  const absl::StatusOr<v1::StyleLevel> level = ParseLevel(words[1]);
  if (level.ok()) return *level;
  return absl::InvalidArgumentError(
      absl::StrCat(level.status().message(), "; `perch style get` shows a chat's"));
}

absl::StatusOr<v1::StyleLevel> LevelInProjectFile(absl::string_view markdown) {
  static const RE2 kDirective(
      R"((?i)^\s*(?:<!--|[-*])?[\s*]*(?:(?:perch[-_ ]style|caveman(?:[-_ ](?:mode|level))?)[\s*]*[:=]|/caveman\s)[\s*]*["`]?([\w-]+)["`]?\.?(?:\s+#.*)?\s*(?:-->)?\s*$)");
  const std::string plain =
      absl::StrReplaceAll(StripBom(markdown), {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}});
  markdown = plain;
  const std::vector<bool> is_code = CodeLines(markdown);
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(markdown, '\n')) {
    if (std::string name;
        !is_code[++number] &&
        RE2::PartialMatch(re2::StringPiece(line.data(), line.size()), kDirective, &name))
      return ParseLevel(name);
  }
  return kNoWish;
}

absl::Status ApplyProfile(v1::SessionSpec& spec) {
  v1::AgentTask& task = *spec.mutable_agent();
  if (task.profile() == v1::PROFILE_UNSPECIFIED) return absl::OkStatus();
  if (task.profile() == v1::PROFILE_BUILDER) {
    const bool has_worktree = spec.workspace().has_worktree_of() || spec.workspace().has_git_url();
    if (has_worktree && spec.chat().empty()) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "a builder needs a worktree of its own and no chat, so that every file it changes is "
        "counted");
  }
  if (task.access() == v1::ACCESS_EDIT || !task.extra_args().empty()) {
    return absl::InvalidArgumentError(
        "this profile is read-only, so it takes neither edit access nor extra arguments");
  }
  if (task.profile() == v1::PROFILE_INVESTIGATOR && task.structured_output()) {
    return absl::InvalidArgumentError(
        "an investigator answers with path:line, which is not structured output");
  }
  task.set_access(v1::ACCESS_READ_ONLY);
  return absl::OkStatus();
}

std::string FindProfileBreach(const v1::Session& session, const ProfileEvidence& evidence) {
  const v1::Profile profile = session.spec().agent().profile();
  if (profile == v1::PROFILE_UNSPECIFIED) return "";
  const uint32_t changed = session.changed_file_count();
  if (profile == v1::PROFILE_BUILDER) {
    if (!session.worktree().has_diff())
      return "the files that the builder changed could not be counted";
    if (changed <= kMaxBuilderFiles) return "";
    return absl::StrCat("a builder may change ", kMaxBuilderFiles, " files, and it changed ",
                        changed);
  }
  if (changed > 0 && !evidence.changes_are_inherited)
    return "its profile is read-only, and it changed files";
  if (profile != v1::PROFILE_INVESTIGATOR || ReportsPlaceOrNone(evidence)) return "";
  return "an investigator answers with the path:line of a file that exists or \"No match.\", and "
         "it "
         "did neither";
}

}  // namespace perch
