#include "routing/knowledge/router.h"

#include <algorithm>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "base/steady_time.h"
#include "base/text.h"
#include "routing/knowledge/json_rpc.h"

namespace perch {
namespace {

constexpr size_t kMaxTools = 1000;
constexpr int kMaxPages = 200;
constexpr size_t kMaxListBytes = 16 << 20;
// Otherwise each read would wait for a member that hangs, for the whole of its timeout.
constexpr absl::Duration kCoolOff = absl::Seconds(30);

std::string AsItCame(const SourceAnswer& answer) {
  return answer.is_error ? R"("error":)" + answer.json : RpcResult(answer.json);
}

// Of a source that the daemon has found unusable.
absl::Status KnownFault(const v1::KnowledgeSource& source) {
  const v1::SourceFault& fault = source.fault();
  return fault.kind() == v1::SOURCE_FAULT_KIND_MISCONFIGURED
             ? Misconfigured(fault.detail())
             : absl::UnavailableError(fault.detail());
}

}  // namespace

absl::StatusOr<std::vector<OfferedTool>> FetchTools(SourceClient& client, absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  size_t bytes = 0;
  std::vector<OfferedTool> tools;
  std::string parameters = "{}";
  for (int pages = 0; pages < kMaxPages && tools.size() <= kMaxTools; ++pages) {
    SourceAnswer answer = client.Send({"tools/list", parameters});
    if (!answer.answered()) return answer.fault;
    if (answer.is_error) return BadAnswer("it refuses to list its tools");
    bytes += answer.json.size();
    if (bytes > kMaxListBytes) return absl::OutOfRangeError("its list of tools is over 16 MiB");
    const JsonDocument page(std::move(answer.json));
    for (const JsonSpan tool : page.root()["tools"].children()) {
      if (tool["name"].is_string()) tools.push_back({tool["name"].Text(), std::string(tool.raw())});
    }
    const JsonSpan cursor = page.root()["nextCursor"];
    if (!cursor && tools.size() <= kMaxTools) return tools;
    if (SteadyNow() > deadline)
      return absl::DeadlineExceededError("it did not list its tools within its timeout");
    parameters = absl::StrCat(R"({"cursor":)", cursor.raw(), "}");
  }
  return absl::OutOfRangeError(
      absl::StrCat("it lists more than ", kMaxTools, " tools or ", kMaxPages, " pages"));
}

KnowledgeRouter::KnowledgeRouter(const gateway::v1::Plan& plan, std::string log_file)
    : log_(std::move(log_file)) {
  for (const gateway::v1::Source& source : plan.sources()) {
    const v1::KnowledgeSource& about = source.about();
    const std::string& name = about.group().empty() ? about.name() : about.group();
    auto unit = std::ranges::find(units_, name, &Unit::name);
    if (unit == units_.end()) unit = units_.insert(unit, Unit{name});
    const auto make = source.has_url() ? MakeHttpSource : MakeKeptSource;
    unit->members.push_back({&source, about.has_fault() ? nullptr : make(source)});
  }
  for (Unit& unit : units_) {
    std::ranges::stable_sort(unit.members, {}, [](const Member& m) { return m.plan->priority(); });
  }
}

bool KnowledgeRouter::Unit::IsRead(const std::string& tool) const {
  return std::ranges::all_of(members, [&tool](const Member& member) {
    return std::ranges::count(member.plan->reads(), tool) > 0;
  });
}

void KnowledgeRouter::Member::Judge(const absl::Status& fault) const {
  const v1::SourceFaultKind kind = FaultKindOf(fault);
  if (fault.ok()) {
    *shunned_until = 0;
  } else if (kind == v1::SOURCE_FAULT_KIND_TIMEOUT || kind == v1::SOURCE_FAULT_KIND_UNREACHABLE) {
    *shunned_until = absl::ToUnixMicros(SteadyNow() + kCoolOff);
  }
}

std::vector<const KnowledgeRouter::Member*> KnowledgeRouter::Unit::InOrderOfReads() const {
  const int64_t now = absl::ToUnixMicros(SteadyNow());
  std::vector<const Member*> order;
  std::vector<const Member*> shunned;
  for (const Member& member : members)
    (*member.shunned_until > now ? shunned : order).push_back(&member);
  order.insert(order.end(), shunned.begin(), shunned.end());
  return order;
}

std::map<std::string, v1::SourceFault> KnowledgeRouter::Connect() {
  using Tools = absl::StatusOr<std::vector<OfferedTool>>;
  std::map<const Member*, std::future<Tools>> lists;
  for (const Unit& unit : units_) {
    for (const Member& member : unit.members) {
      lists[&member] = std::async(std::launch::async, [&member]() -> Tools {
        if (!member.client) return KnownFault(member.plan->about());
        return FetchTools(*member.client, absl::Milliseconds(member.plan->timeout_ms()));
      });
    }
  }
  std::map<std::string, v1::SourceFault> faults;
  std::vector<ToolOwner> owners;
  for (const Unit& unit : units_) {
    ToolOwner& owner = owners.emplace_back(unit.name);
    owner.reads.assign(unit.members[0].plan->reads().begin(), unit.members[0].plan->reads().end());
    for (const Member& member : unit.members) {
      Tools tools = lists[&member].get();
      member.Judge(tools.status());
      if (!tools.ok()) faults[member.plan->about().name()] = FaultOf(tools.status());
      if (!tools.ok() || owner.tools) continue;
      for (OfferedTool& tool : *tools) tool.is_read = unit.IsRead(tool.name);
      owner.tools = *std::move(tools);
    }
  }
  catalogue_.emplace(owners);
  return faults;
}

void KnowledgeRouter::Close() {
  for (const Unit& unit : units_) {
    for (const Member& member : unit.members) {
      if (member.client) member.client->Close();
    }
  }
}

std::string KnowledgeRouter::CallTool(const std::string& name, JsonSpan arguments,
                                      const std::atomic<bool>& cancelled) {
  const auto found = catalogue_->routes.find(name);
  if (found == catalogue_->routes.end()) {
    return RpcError(kInvalidParameters, absl::StrCat("unknown tool: ", OneLine(name, 128)));
  }
  const ToolRoute& route = found->second;
  if (route.owners.empty()) {
    return TextResult(
        absl::StrCat("Nothing was done: it is ambiguous which source this is for. Call ",
                     absl::StrJoin(route.alternatives, " or "), "."),
        /*is_error=*/true);
  }
  const std::string parameters =
      absl::StrCat(R"({"name":)", JsonQuote(route.tool), R"(,"arguments":)",
                   arguments ? arguments.raw() : "{}", "}");
  const Call call{route.tool, parameters, cancelled};
  if (route.owners.size() > 1) return ReadFromAll(route.owners, call);
  const Unit& unit = units_[route.owners[0]];
  if (!unit.IsRead(route.tool)) return Write(unit, call);
  const SourceAnswer answer = Read(unit, call).answer;
  return answer.answered() ? AsItCame(answer)
                           : TextResult(absl::StrCat("The read failed: ", answer.fault.message()),
                                        /*is_error=*/true);
}

KnowledgeRouter::Outcome KnowledgeRouter::Ask(const Member& member, const Call& call,
                                              bool is_write) {
  const v1::KnowledgeSource& source = member.plan->about();
  gateway::v1::CallRecord record;
  record.set_number(++last_call_);
  v1::KnowledgeCall& entry = *record.mutable_call();
  entry.set_source(source.name());
  entry.set_tool(OneLine(call.tool, 128));
  entry.set_write(is_write);
  entry.set_outcome(v1::CALL_OUTCOME_UNKNOWN);
  *entry.mutable_start_time() = ToProto(absl::Now());
  // So that no write is done without a trace, even through a power loss.
  absl::Status kept = log_.CheckRoom();
  if (kept.ok() && is_write) kept = log_.Append(record);
  if (!kept.ok()) {
    return {&source, SourceAnswer::NotDone(
                         NotStored(absl::StrCat("perch cannot store it: ", kept.message())))};
  }

  const absl::Time start = SteadyNow();
  SourceAnswer answer =
      member.client
          ? member.client->Send({"tools/call", call.parameters, is_write, &call.cancelled})
          : SourceAnswer::NotDone(KnownFault(source));
  // After a write, and most of all one in doubt, reads must show what became of it.
  member.Judge(is_write ? absl::OkStatus() : answer.fault);
  *entry.mutable_duration() = ToProto(SteadyNow() - start);
  entry.set_outcome(answer.outcome);
  if (!answer.fault.ok()) *entry.mutable_fault() = FaultOf(answer.fault);
  record.set_result(answer.json);
  kept = log_.Append(record);
  if (!kept.ok() && answer.answered()) {
    answer = SourceAnswer::Unknown(
        NotStored(absl::StrCat("it answered, and perch could not store that: ", kept.message())));
  }
  answer.fault = WithContext(source.name(), answer.fault);
  return {&source, std::move(answer)};
}

KnowledgeRouter::Outcome KnowledgeRouter::Read(const Unit& unit, const Call& call) {
  Outcome outcome;
  std::vector<std::string> faults;
  for (const Member* member : unit.InOrderOfReads()) {
    outcome = Ask(*member, call, /*is_write=*/false);
    if (outcome.answer.fault.ok() || call.cancelled) return outcome;
    faults.emplace_back(outcome.answer.fault.message());
  }
  outcome.answer.fault = {outcome.answer.fault.code(), absl::StrJoin(faults, "; ")};
  return outcome;
}

std::string KnowledgeRouter::Write(const Unit& unit, const Call& call) {
  const Member& first = unit.members.front();
  if (!first.plan->primary()) {
    return TextResult(
        absl::StrCat("Nothing was done: the write is ambiguous, since no selected source "
                     "of the group ",
                     unit.name, " is its one primary."),
        /*is_error=*/true);
  }
  const SourceAnswer answer = Ask(first, call, /*is_write=*/true).answer;
  if (answer.answered()) return AsItCame(answer);
  return TextResult(
      answer.outcome == v1::CALL_OUTCOME_NOT_DONE
          ? absl::StrCat("Nothing was done: ", answer.fault.message())
          : absl::StrCat("The outcome of this write is unknown (", answer.fault.message(),
                         "). It was not retried. Read before you write it again."),
      /*is_error=*/true);
}

std::string KnowledgeRouter::ReadFromAll(const std::vector<size_t>& units, const Call& call) {
  std::vector<std::future<Outcome>> outcomes;
  outcomes.reserve(units.size());
  for (const size_t unit : units) {
    outcomes.push_back(
        std::async(std::launch::async, [&, unit] { return Read(units_[unit], call); }));
  }
  std::vector<std::string> content;
  std::vector<std::string> attributions;
  bool all_failed = true;
  for (std::future<Outcome>& pending : outcomes) {
    const auto [source, answer] = pending.get();
    const JsonDocument document(answer.json);
    const JsonSpan result = document.root();
    const bool failed = !answer.answered() || answer.is_error || result["isError"].is_true();
    all_failed &= failed;
    content.push_back(TextPart(absl::Substitute(
        "[source $0, purpose $1$2]$3", source->name(), source->purpose(), failed ? ", FAILED" : "",
        answer.answered() ? "" : absl::StrCat(" ", answer.fault.message()))));
    const size_t first = content.size();
    for (const JsonSpan part : result["content"].children()) content.emplace_back(part.raw());
    const JsonSpan rest = answer.is_error ? result : result["structuredContent"];
    if (content.size() == first && rest) content.push_back(TextPart(rest.raw()));
    attributions.push_back(absl::Substitute(R"({"source":$0,"failed":$1,"first":$2,"count":$3})",
                                            JsonQuote(source->name()), failed, first,
                                            content.size() - first));
  }
  return RpcResult(
      absl::Substitute(R"({"content":[$0],"isError":$1,"_meta":{"perch/sources":[$2]}})",
                       absl::StrJoin(content, ","), all_failed, absl::StrJoin(attributions, ",")));
}

}  // namespace perch
