#include "supervisor/cli/render_check.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/proto_time.h"
#include "base/text.h"

namespace perch {
namespace {

constexpr size_t kMaxShownMismatches = 20;

Table::Cell StatusCell(v1::CheckStatus status) {
  return {EnumWords(status), status == v1::CHECK_STATUS_PASS      ? Colour::kGreen
                             : status == v1::CHECK_STATUS_FAIL    ? Colour::kRed
                             : status == v1::CHECK_STATUS_BLOCKED ? Colour::kYellow
                                                                  : Colour::kDim};
}

std::string PathWords(const v1::CheckResult& result) {
  return result.path() == v1::PATH_UNSPECIFIED ? "all" : EnumWords(result.path());
}

std::vector<std::string> MismatchLines(const v1::CorpusReport& corpus) {
  std::vector<std::string> lines;
  for (const v1::ScenarioResult& scenario : corpus.scenarios()) {
    for (const v1::Mismatch& mismatch : scenario.mismatches()) {
      lines.push_back(OneLine(
          absl::StrCat(scenario.name(), " (", EnumWords(mismatch.kind()), "): ", mismatch.detail()),
          600));
    }
  }
  return lines;
}

std::string RenderResults(const v1::CheckReport& report, Style style) {
  Table table;
  table.AddHeader({"LAYER", "PATH", "CHECK", "STATUS", "DETAIL"});
  std::string previous;
  for (const v1::CheckResult& result : report.results()) {
    table.AddRow({{EnumWords(result.layer())},
                  {PathWords(result)},
                  {result.name()},
                  StatusCell(result.status()),
                  {result.detail() == previous ? "as above" : result.detail()}});
    previous = result.detail();
  }
  return table.Render(style);
}

std::string RenderCorpus(const v1::CheckReport& report, Style style) {
  Table table;
  table.AddHeader({"LAYER", "PATH", "ARTIFACT", "EXACT-REQUIRED", "SEMANTIC", "OBSERVABILITY",
                   "RATIO", "TOKENS"});
  std::string heading;
  std::string details;
  for (const v1::CheckResult& result : report.results()) {
    if (!result.has_corpus()) continue;
    const v1::CorpusReport& corpus = result.corpus();
    heading = absl::StrCat("\nThe corpus's mismatches and bounded-context ratio, at a budget of ",
                           Counted(corpus.budget_bytes(), "byte"), ":\n");
    table.AddRow({{EnumWords(result.layer())},
                  {PathWords(result)},
                  {absl::StrCat(corpus.artifact_mismatches())},
                  {absl::StrCat(corpus.exact_required_mismatches())},
                  {absl::StrCat(corpus.semantic_mismatches())},
                  {absl::StrCat(corpus.observability_mismatches())},
                  {absl::StrFormat("%.4f", corpus.bounded_context_ratio())},
                  {absl::StrCat(corpus.projection_tokens(), " of ", corpus.output_tokens(), " (",
                                EnumWords(corpus.token_basis()), ")")}});
    std::vector<std::string> lines = MismatchLines(corpus);
    if (const size_t count = lines.size(); count > kMaxShownMismatches) {
      lines.resize(kMaxShownMismatches);
      lines.push_back(absl::StrCat("--json has ", count - kMaxShownMismatches, " more"));
    }
    for (const std::string& line : lines) {
      absl::StrAppend(&details, EnumWords(result.layer()), " ", PathWords(result), ": ", line,
                      "\n");
    }
  }
  return heading.empty() ? "" : heading + table.Render(style) + details;
}

std::string RenderProxy(const v1::CheckedProxy& proxy, Style style) {
  std::string text =
      absl::StrCat("\n", EnumWords(proxy.path()), proxy.version().empty() ? "" : " ",
                   OneLine(proxy.version(), 100), ", SHA-256 ", proxy.sha256(), ", ",
                   proxy.retrieval_exposed() ? "with" : "without", " retrieval: the result is ",
                   proxy.recorded() ? "recorded" : "not recorded", ".\n");
  if (!proxy.findings_error().empty()) {
    absl::StrAppend(
        &text, "It did not run with the shield off: ", OneLine(proxy.findings_error(), 1000), "\n");
  }
  if (proxy.findings().empty()) return text;
  Table table;
  table.AddHeader({"CONTENT", "API", "ON ITS DISK", "AT THE PROVIDER"});
  for (const v1::Finding& finding : proxy.findings()) {
    std::string fate = EnumWords(finding.fate());
    if (finding.fate() == v1::CONTENT_FATE_CHANGED && finding.sent_bytes() > 0) {
      absl::StrAppend(&fate, ", from ", finding.sent_bytes(), " to ", finding.provider_bytes(),
                      " bytes");
    }
    if (!finding.detail().empty()) absl::StrAppend(&fate, ": ", finding.detail());
    table.AddRow({{EnumWords(finding.content())},
                  {finding.api()},
                  {finding.written_to_disk() ? "in clear" : "not found"},
                  {fate}});
  }
  return absl::StrCat(text, "What it does with the shield off, which fails no check:\n",
                      table.Render(style));
}

// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF.
std::string XmlText(absl::string_view bytes) {
  return absl::StrReplaceAll(StripControlCodes(bytes), {{"&", "&amp;"},
                                                        {"<", "&lt;"},
                                                        {">", "&gt;"},
                                                        {"\"", "&quot;"},
                                                        {"\xef\xbf\xbe", "\xef\xbf\xbd"},
                                                        {"\xef\xbf\xbf", "\xef\xbf\xbd"}});
}

std::string JunitCase(const v1::CheckResult& result) {
  const char* element = result.status() == v1::CHECK_STATUS_FAIL      ? "failure"
                        : result.status() == v1::CHECK_STATUS_BLOCKED ? "error"
                                                                      : "skipped";
  const std::string content =
      result.status() == v1::CHECK_STATUS_PASS
          ? absl::StrCat("<system-out>", XmlText(result.detail()), "</system-out>")
          : absl::StrFormat(R"(<%s message="%s">%s</%s>)", element, XmlText(result.detail()),
                            XmlText(absl::StrJoin(MismatchLines(result.corpus()), "\n")), element);
  return absl::StrFormat(
      "    <testcase classname=\"%s.%s\" name=\"%s\" time=\"%.3f\">%s</testcase>\n",
      EnumWords(result.layer()), PathWords(result), XmlText(result.name()),
      absl::ToDoubleSeconds(FromProto(result.duration())), content);
}

}  // namespace

std::string RenderCheckProgress(const v1::CheckResult& result, Style style) {
  const Table::Cell status = StatusCell(result.status());
  return absl::StrCat(EnumWords(result.layer()), " ", PathWords(result), " ", result.name(), ": ",
                      style.Paint(status.colour, status.text));
}

std::string RenderCheckReport(const v1::CheckReport& report, Style style) {
  std::string text = RenderResults(report, style) + RenderCorpus(report, style);
  for (const v1::CheckedProxy& proxy : report.proxies()) text += RenderProxy(proxy, style);
  text += "\n";
  std::map<v1::CheckStatus, int> counts;
  for (const v1::CheckResult& result : report.results()) {
    ++counts[result.status()];
    if (result.kept_directory().empty()) continue;
    absl::StrAppend(&text, "Kept for ", PathWords(result), " ", result.name(), ": ",
                    StripControlCodes(result.kept_directory()), "\n");
  }
  const Table::Cell status = StatusCell(report.status());
  return absl::StrFormat("%s%s: %d passed, %d failed, %d blocked, %d skipped\n", text,
                         style.Paint(status.colour, status.text), counts[v1::CHECK_STATUS_PASS],
                         counts[v1::CHECK_STATUS_FAIL], counts[v1::CHECK_STATUS_BLOCKED],
                         counts[v1::CHECK_STATUS_SKIPPED]);
}

std::string RenderJunit(const v1::CheckReport& report) {
  struct Suite {
    int tests = 0;
    std::map<v1::CheckStatus, int> counts;
    std::string cases;
  };
  std::map<v1::CheckLayer, Suite> suites;
  for (const v1::CheckResult& result : report.results()) {
    Suite& suite = suites[result.layer()];
    ++suite.tests;
    ++suite.counts[result.status()];
    suite.cases += JunitCase(result);
  }
  std::string xml =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"perch canary check\">\n";
  for (auto& [layer, suite] : suites) {
    absl::StrAppendFormat(
        &xml,
        "  <testsuite name=\"%s\" tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n"
        "%s  </testsuite>\n",
        EnumWords(layer), suite.tests, suite.counts[v1::CHECK_STATUS_FAIL],
        suite.counts[v1::CHECK_STATUS_BLOCKED], suite.counts[v1::CHECK_STATUS_SKIPPED],
        suite.cases);
  }
  return xml + "</testsuites>\n";
}

}  // namespace perch
