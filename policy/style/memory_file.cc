#include "policy/style/memory_file.h"

#include <cmark.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "policy/style/filler.h"

namespace perch {
namespace {

// Dropping a word can expose another, and real prose needs two or three passes.
constexpr int kMaxPasses = 8;

// A file as lines, split where CommonMark splits them.
struct MarkdownSource {
  explicit MarkdownSource(absl::string_view text) {
    static const RE2 kFrontMatter(
        R"((?s)^(---[ \t]*[\r\n](?:.*?[\r\n])??(?:---|\.\.\.)|\+\+\+.*?[\r\n]\+\+\+)[ \t]*(?:[\r\n]|$))");
    absl::string_view rest = StripBom(text);
    std::string front_matter;
    RE2::PartialMatch(re2::StringPiece(rest.data(), rest.size()), kFrontMatter, &front_matter);
    rest.remove_prefix(front_matter.size());
    head = std::string(text.substr(0, text.size() - rest.size()));
    while (!rest.empty()) {
      lines.emplace_back(rest.substr(0, rest.find_first_of("\r\n")));
      rest.remove_prefix(lines.back().size());
      ends.emplace_back(rest.substr(0, absl::StartsWith(rest, "\r\n") ? 2 : 1));
      rest.remove_prefix(ends.back().size());
    }
  }

  std::string Bytes() const {
    std::string bytes = head;
    for (size_t at = 0; at < lines.size(); ++at) absl::StrAppend(&bytes, lines[at], ends[at]);
    return bytes;
  }

  // Parses the lines, and calls `visit(node, is_entering)` in document order.
  template <typename Visit>
  void Walk(const Visit& visit) const {
    const std::string body = absl::StrJoin(lines, "\n");
    const std::unique_ptr<cmark_node, decltype(&cmark_node_free)> document(
        cmark_parse_document(body.data(), body.size(), CMARK_OPT_DEFAULT), cmark_node_free);
    const std::unique_ptr<cmark_iter, decltype(&cmark_iter_free)> iterator(
        cmark_iter_new(document.get()), cmark_iter_free);
    while (cmark_iter_next(iterator.get()) != CMARK_EVENT_DONE) {
      visit(cmark_iter_get_node(iterator.get()),
            cmark_iter_get_event_type(iterator.get()) == CMARK_EVENT_ENTER);
    }
  }

  // The byte order mark and the front matter.
  std::string head;
  std::vector<std::string> lines;
  std::vector<std::string> ends;
};

// The ranges of lines, from 0 and without their end, of paragraphs that are not quoted and hold no
// HTML. cmark's positions are exact for blocks only.
std::vector<std::pair<size_t, size_t>> FindProse(const MarkdownSource& source) {
  std::vector<std::pair<size_t, size_t>> paragraphs;
  int quotes = 0;
  bool has_html = false;
  source.Walk([&](cmark_node* node, bool is_entering) {
    const cmark_node_type type = cmark_node_get_type(node);
    if (type == CMARK_NODE_BLOCK_QUOTE) quotes += is_entering ? 1 : -1;
    if (type == CMARK_NODE_HTML_INLINE) has_html = true;
    if (type != CMARK_NODE_PARAGRAPH) return;
    if (!is_entering && quotes == 0 && !has_html) {
      paragraphs.emplace_back(cmark_node_get_start_line(node) - 1,
                              std::min<size_t>(cmark_node_get_end_line(node), source.lines.size()));
    }
    has_html = false;
  });
  return paragraphs;
}

// What must survive, in order, by what an error calls it.
using Inventory = std::map<std::string, std::vector<std::string>>;

// The first pattern that a word has names its kind.
void ListWords(const std::string& prose, Inventory& inventory) {
  static const std::pair<const char*, RE2> kKinds[] = {
      {"URLs", R"(://|^www\.|\w@\w)"},
      {"paths", R"([/\\]|^\.\w|\w\.[a-z]\w*$)"},
      {"versions and numbers", R"(\d)"},
      {"negations",
       R"((?i)^(?:no|not|never|none|nor|neither|nothing|cannot|without|only|unless|except)$|n['’]t$)"},
      {"identifiers", R"([_$@=]|::|^-+\w|\w[-.(]\w|\w[A-Z])"}};
  static const RE2 kBare(R"([("'“]*(.*?)["'”.,;:!?)]*)");
  std::string previous;
  for (const absl::string_view piece :
       absl::StrSplit(prose, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    std::string word(piece);
    RE2::FullMatch(std::string(piece), kBare, &word);
    const auto* kind = std::ranges::find_if(
        kKinds, [&word](const auto& known) { return RE2::PartialMatch(word, known.second); });
    if (kind != std::end(kKinds)) inventory[kind->first].push_back(word);
    if (absl::EqualsIgnoreCase(previous, "make") && absl::EqualsIgnoreCase(word, "sure")) {
      inventory["fixed phrases"].emplace_back("make sure");
    }
    previous = word;
  }
}

Inventory TakeInventory(absl::string_view markdown) {
  const MarkdownSource source(markdown);
  Inventory inventory = {{"front matter", {source.head}}, {"line ends", source.ends}};
  // CommonMark has no tables, and its parse leaves out definitions that no link uses.
  for (const std::string& line : source.lines) {
    if (absl::StrContains(line, '|')) inventory["tables"].push_back(line);
    if (absl::StrContains(line, "]:")) inventory["link definitions"].push_back(line);
  }

  std::string prose;
  bool in_heading = false;
  source.Walk([&](cmark_node* node, bool is_entering) {
    const cmark_node_type type = cmark_node_get_type(node);
    const std::string literal(absl::NullSafeStringView(cmark_node_get_literal(node)));
    if (type == CMARK_NODE_HEADING) in_heading = is_entering;
    if (in_heading) {
      inventory["headings"].push_back(
          literal.empty() ? std::string(cmark_node_get_heading_level(node), '#') : literal);
    }
    if (type == CMARK_NODE_TEXT) {
      prose += literal;
      return;
    }
    prose += ' ';
    inventory["structure"].push_back(absl::StrCat(cmark_node_get_type_string(node),
                                                  is_entering ? " " : " end ",
                                                  cmark_node_get_list_start(node)));
    if (type == CMARK_NODE_CODE_BLOCK) {
      inventory["code blocks"].push_back(
          absl::StrCat(cmark_node_get_fence_info(node), "\n", literal));
    } else if (type == CMARK_NODE_CODE) {
      inventory["inline code"].push_back(literal);
    } else if (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE) {
      inventory["HTML"].push_back(literal);
    } else if (type == CMARK_NODE_LINK || type == CMARK_NODE_IMAGE) {
      inventory["URLs"].push_back(
          absl::StrCat(cmark_node_get_url(node), " ", cmark_node_get_title(node)));
    }
  });
  ListWords(prose, inventory);
  return inventory;
}

}  // namespace

absl::Status CheckSurvival(absl::string_view before, absl::string_view after) {
  Inventory had = TakeInventory(before);
  Inventory has = TakeInventory(after);
  // A kind that only `after` has is a difference too.
  for (const auto& [kind, items] : has) had.try_emplace(kind);
  std::vector<std::string> changes;
  for (const auto& [kind, items] : had) {
    if (items != has[kind]) changes.push_back(kind);
  }
  if (changes.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("shortening it would change its " +
                                       absl::StrJoin(changes, ", "));
}

absl::StatusOr<std::string> CompressMarkdown(absl::string_view markdown) {
  if (HasCjk(markdown)) return std::string(markdown);
  MarkdownSource source(markdown);
  for (const auto& [begin, end] : FindProse(source)) {
    if (begin >= end) continue;
    const auto first = source.lines.begin() + begin;
    std::string paragraph = absl::StrJoin(first, source.lines.begin() + end, "\n");
    if (absl::StrContains(paragraph, "$$")) continue;
    for (int pass = 0; pass < kMaxPasses; ++pass) {
      std::string shorter = ShortenParagraph(paragraph);
      if (shorter == paragraph) break;
      paragraph = std::move(shorter);
    }
    std::vector<std::string> lines = absl::StrSplit(paragraph, '\n');
    PERCH_CHECK(lines.size() == end - begin);
    std::ranges::move(lines, first);
  }
  std::string compressed = source.Bytes();
  PERCH_RETURN_IF_ERROR(CheckSurvival(markdown, compressed));
  return compressed;
}

}  // namespace perch
