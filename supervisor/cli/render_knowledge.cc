#include "supervisor/cli/render_knowledge.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "policy/knowledge_choice.h"
#include "supervisor/cli/render_artifact.h"
#include "supervisor/cli/render_traffic.h"

namespace perch {
namespace {

constexpr size_t kMaxToolBytes = 128;

std::string DescribeSource(const v1::KnowledgeSource& source, bool full) {
  std::string text = absl::StrCat(source.name(), " (", EnumWords(source.kind()));
  if (full) {
    absl::StrAppend(&text, ", purpose ", source.purpose(), source.group().empty() ? "" : ", group ",
                    source.group(), source.required() ? "" : ", optional");
  }
  if (!source.has_fault()) return text + ")";
  return absl::StrCat(text, ", down)", full ? ": " + MaskForDisplay(source.fault().detail()) : "");
}

std::string NameCall(const v1::KnowledgeCall& call) {
  return absl::StrCat(OneLine(MaskForDisplay(call.tool()), kMaxToolBytes), " at ", call.source());
}

std::string Cause(const v1::KnowledgeCall& call) {
  return call.has_fault() ? absl::StrCat(" (", EnumWords(call.fault().kind()), ")") : "";
}

std::string CountCalls(const v1::Session& session) {
  const auto& calls = session.knowledge_calls();
  if (calls.empty()) return "";
  const auto writes = std::count_if(calls.begin(), calls.end(),
                                    [](const v1::KnowledgeCall& call) { return call.write(); });
  std::string text =
      absl::StrCat(Counted(calls.size() - writes, "read"), ", ", Counted(writes, "write"));
  for (const auto& [outcome, words] : {std::pair(v1::CALL_OUTCOME_NOT_DONE, " not done"),
                                       {v1::CALL_OUTCOME_UNKNOWN, " of unknown outcome"}}) {
    int count = 0;
    for (const v1::KnowledgeCall& call : calls) count += call.outcome() == outcome ? 1 : 0;
    if (count > 0) absl::StrAppend(&text, "; ", count, words);
  }
  if (std::cmp_less_equal(session.knowledge_call_count(), calls.size())) return text;
  return absl::StrCat(session.knowledge_call_count(), ", and among the first ", calls.size(), ": ",
                      text);
}

void AddUnknownWrites(const v1::Session& session, Table& table) {
  std::map<std::string, int> writes;
  for (const v1::KnowledgeCall& call : session.knowledge_calls()) {
    if (call.write() && call.outcome() == v1::CALL_OUTCOME_UNKNOWN) ++writes[NameCall(call)];
  }
  for (const auto& [name, count] : writes) {
    table.AddField("unknown",
                   absl::StrCat(name, ": ", Counted(count, "write"), " may have been done"));
  }
}

}  // namespace

std::string RenderBypass(const v1::Session& session) {
  const v1::PathReason reason = session.path_reason();
  if (session.path() != v1::PATH_DIRECT || (reason != v1::PATH_REASON_KNOWLEDGE_SELECTED &&
                                            reason != v1::PATH_REASON_KNOWLEDGE_IN_CHAT)) {
    return "";
  }
  const v1::Path assigned = session.assigned_path();
  const bool had_proxy = assigned == v1::PATH_HEADROOM || assigned == v1::PATH_CAVEMAN;
  return absl::StrCat("direct", had_proxy ? ", bypassing " + EnumWords(assigned) : "", " (",
                      EnumWords(reason), ")");
}

std::vector<std::string> WhyDegraded(const v1::Session& session) {
  if (!session.degraded()) return {};
  std::set<std::string> faults;
  for (const v1::KnowledgeSource& source : session.knowledge()) {
    if (!source.has_fault()) continue;
    faults.insert(absl::StrCat("degraded: the source ", source.name(), " was down at the launch: ",
                               MaskForDisplay(source.fault().detail())));
  }
  for (const v1::KnowledgeCall& call : session.knowledge_calls()) {
    if (!IsFailure(call)) continue;
    faults.insert(
        absl::StrCat("degraded: the source ", call.source(), " failed a call", Cause(call)));
  }
  if (faults.empty()) return {"degraded: a source failed a call"};
  return {faults.begin(), faults.end()};
}

void AddKnowledge(const v1::Session& session, bool full, Table& table) {
  std::vector<std::string> sources;
  for (const v1::KnowledgeSource& source : session.knowledge()) {
    sources.push_back(DescribeSource(source, full));
  }
  if (!full) sources = {absl::StrJoin(sources, ", ")};
  for (const std::string& source : sources) table.AddField("knowledge", source);
  if (full) table.AddField("purposes", absl::StrJoin(session.purposes(), ", "));
  if (session.degraded()) table.AddField("degraded", "a source was down, or failed a call");
  table.AddField("calls", CountCalls(session));
  AddUnknownWrites(session, table);
  if (!full) return;
  for (const v1::KnowledgeCall& call : session.knowledge_calls()) {
    table.AddField(
        call.write() ? "write" : "read",
        absl::StrCat(NameCall(call), ": ",
                     call.has_result() ? RenderRef(call.result()) : EnumWords(call.outcome()),
                     Cause(call)));
  }
}

}  // namespace perch
