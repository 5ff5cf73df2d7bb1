#include "supervisor/cli/render_traffic.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "artifacts/projection/masked_text.h"
#include "base/proto_time.h"
#include "base/text.h"
#include "base/units.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_knowledge.h"

namespace perch {
namespace {

constexpr size_t kMaxBlockNameBytes = 200;

bool IsProxy(v1::Path path) { return path == v1::PATH_HEADROOM || path == v1::PATH_CAVEMAN; }

std::string EffectWords(v1::ProxyEffect effect) {
  switch (effect) {
    case v1::PROXY_EFFECT_UNSPECIFIED:
      return "";
    case v1::PROXY_EFFECT_PASSED_THROUGH:
      return ": passed through, and compressed nothing";
    case v1::PROXY_EFFECT_BYPASSED:
      return ": bypassed, as no request reached it";
    default:
      return ": " + EnumWords(effect);
  }
}

std::string DescribeRequests(const v1::Traffic& traffic) {
  std::string text = Counted(traffic.requests(), "request");
  if (traffic.bypassed_requests() > 0) {
    absl::StrAppend(&text, " (", traffic.bypassed_requests(), " round the proxy)");
  }
  absl::StrAppend(&text, ", ", Counted(traffic.calls(), "provider call"),
                  traffic.one_sided() ? " seen" : "");
  if (traffic.unmetered_calls() > 0) {
    absl::StrAppend(&text, " (", traffic.unmetered_calls(), " without usage)");
  }
  return text;
}

std::string DescribeBytes(const v1::Traffic& traffic) {
  const std::string before = FormatSize(traffic.bytes_before()) + " before, ";
  // The calls that nobody saw would read as a saving.
  if (traffic.one_sided()) return before + "unknown after";
  std::string text = absl::StrCat(before, FormatSize(traffic.bytes_after()), " after");
  if (traffic.bytes_before() > 0 && traffic.bytes_after() != traffic.bytes_before()) {
    const double ratio =
        static_cast<double>(traffic.bytes_after()) / static_cast<double>(traffic.bytes_before());
    absl::StrAppendFormat(&text, " (%+.1f%%)", 100 * (ratio - 1));
  }
  return text;
}

std::string DescribeLatency(const v1::Traffic& traffic) {
  if (!traffic.has_added_latency() || traffic.requests() == 0) return "";
  const absl::Duration added = FromProto(traffic.added_latency());
  return absl::StrFormat("%s added, %.1fms a request", FormatElapsed(added),
                         absl::ToDoubleMilliseconds(added) / traffic.requests());
}

std::string DescribeViolation(const v1::Violation& violation) {
  std::string text = absl::StrCat("in request ", violation.turn());
  if (violation.has_before()) absl::StrAppend(&text, "; before ", RenderRef(violation.before()));
  if (violation.has_after()) absl::StrAppend(&text, "; after ", RenderRef(violation.after()));
  return text;
}

void AddProxy(const v1::Session& session, Table& table) {
  const v1::Traffic& traffic = session.traffic();
  table.AddField("proxy",
                 absl::StrCat(EnumWords(session.path()), traffic.proxy_version().empty() ? "" : " ",
                              traffic.proxy_version(),
                              traffic.has_violation() ? ": stopped for a violation"
                                                      : EffectWords(traffic.effect())));
  if (traffic.one_sided()) {
    table.AddField("one-sided",
                   "neither shielded nor witnessed, so no evidence of safety or of a saving");
  }
  if (!traffic.retrieval_exposed()) {
    table.AddField("retrieval",
                   "off; without expose_retrieval = true the proxy compresses little or nothing");
  }
}

}  // namespace

std::string MaskForDisplay(absl::string_view bytes) {
  return MaskedText(std::string(bytes)).ShowAll().text;
}

std::string RenderFallback(const v1::Session& session) {
  if (!IsProxy(session.assigned_path()) || session.path() != v1::PATH_DIRECT ||
      session.exit_reason() == v1::EXIT_REASON_PATH_UNAVAILABLE || !RenderBypass(session).empty()) {
    return "";
  }
  return absl::StrCat("direct instead of ", EnumWords(session.assigned_path()), " (",
                      EnumWords(session.path_reason()), ")");
}

std::vector<std::string> WarningsOf(const v1::Session& session) {
  std::vector<std::string> warnings = WhyDegraded(session);
  if (const std::string fallback = RenderFallback(session); !fallback.empty()) {
    warnings.push_back(absl::StrCat("fell back to ", fallback,
                                    session.path_detail().empty() ? "" : ": ",
                                    MaskForDisplay(session.path_detail())));
  }
  for (const std::string& warning : session.warnings()) warnings.push_back(MaskForDisplay(warning));
  return warnings;
}

void AddTraffic(const v1::Session& session, Table& table) {
  if (!session.has_traffic()) return;
  const v1::Traffic& traffic = session.traffic();
  const bool proxied = IsProxy(session.path());
  if (proxied) AddProxy(session, table);
  table.AddField("traffic", DescribeRequests(traffic));
  if (proxied && traffic.calls() > 0) table.AddField("bytes", DescribeBytes(traffic));
  if (proxied && traffic.requests() > 0 && traffic.effect() != v1::PROXY_EFFECT_UNWITNESSED) {
    table.AddField("blocks", absl::StrCat(traffic.shielded_strings(), " shielded, ",
                                          traffic.rewritten_blocks(), " rewritten"));
  }
  table.AddField("latency", DescribeLatency(traffic));
  if (traffic.has_cache_break_turn()) {
    table.AddField("cache", absl::StrCat("the proxy broke the prompt cache's prefix in request ",
                                         traffic.cache_break_turn()));
  }
  if (traffic.has_violation()) table.AddField("violation", DescribeViolation(traffic.violation()));
  table.AddField("proxy log", RenderRef(traffic.proxy_log()));
}

std::string WhyNoTraffic(const v1::Session& session) {
  if (!HasEnded(session))
    return "The session has not ended, and its traffic is reported at the end.";
  if (session.has_traffic()) return "";
  if (!session.launched()) return "The session was never launched, so it had no gateway traffic.";
  if (IsProxy(session.path())) return "The session's gateway left no record of its traffic.";
  if (!session.knowledge().empty())
    return "The session ran direct, so its traffic was not recorded.";
  return "The session had no gateway, so its traffic was not recorded.";
}

std::string RenderSide(WireSide side, absl::string_view note, absl::string_view bytes,
                       Style style) {
  const bool before = side == WireSide::kBefore;
  std::string text = style.Paint(Colour::kDim, absl::StrCat(before ? "before" : "after", ": ",
                                                            OneLine(note, std::string::npos))) +
                     "\n";
  const std::string masked = MaskForDisplay(bytes);
  if (masked.empty()) return text;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(masked, "\n"), '\n')) {
    absl::StrAppend(&text,
                    style.Paint(before ? Colour::kRed : Colour::kGreen,
                                absl::StrCat(before ? "- " : "+ ", line)),
                    "\n");
  }
  return text;
}

std::string RenderRewrite(const v1::Rewrite& rewrite, Style style) {
  const std::string heading =
      absl::StrCat("request ", rewrite.turn(), ": ",
                   OneLine(MaskForDisplay(rewrite.block()), kMaxBlockNameBytes));
  return absl::StrCat(style.Paint(Colour::kCyan, heading), "\n",
                      RenderSide(WireSide::kBefore,
                                 rewrite.has_before() ? FormatSize(rewrite.before().size())
                                                      : "nothing; the proxy added this block",
                                 rewrite.before(), style),
                      RenderSide(WireSide::kAfter,
                                 rewrite.has_after() ? FormatSize(rewrite.after().size())
                                                     : "nothing; the proxy removed this block",
                                 rewrite.after(), style));
}

}  // namespace perch
