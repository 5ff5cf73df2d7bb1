#include "supervisor/sessions/session_index.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/proto_time.h"
#include "executors/agents/outcome.h"
#include "supervisor/sessions/lifecycle.h"

namespace perch {
namespace {

constexpr size_t kTimeDigits = 16;
constexpr absl::string_view kSeparator("\0", 1);
constexpr char kAll[] = "all";
constexpr char kUnfinished[] = "unfinished";

std::string FacetPrefix(absl::string_view facet) {
  return absl::StrCat("index/", facet, kSeparator);
}

std::string TenantPrefix(absl::string_view facet, const std::string& tenant) {
  return absl::StrCat(FacetPrefix(facet), tenant, kSeparator);
}

std::string NewestFirst(absl::Time time) {
  return absl::StrCat(absl::Hex(INT64_MAX - absl::ToUnixMicros(time), absl::kZeroPad16));
}

std::string EntryKey(absl::string_view facet, const v1::Session& session) {
  return TenantPrefix(facet, session.tenant()) + PositionOf(session);
}

// Unfinished sessions are few, so they share a facet and their transitions leave the index alone.
std::string StateFacet(int state) {
  return IsTerminal(static_cast<v1::SessionState>(state)) ? absl::StrCat("state=", state)
                                                          : kUnfinished;
}

// The facets, other than state, that `filter` asks for: the likeliest to be narrow first.
std::vector<std::string> FacetsOf(const v1::SessionFilter& filter) {
  std::vector<std::string> facets;
  const auto add = [&facets](absl::string_view name, const std::string& value) {
    if (!value.empty()) facets.push_back(absl::StrCat(name, "=", value));
  };
  add("association", filter.association_id());
  add("chat", filter.chat());
  add("parent", filter.parent_id());
  for (const auto& [name, value] : filter.labels()) add("label", absl::StrCat(name, "=", value));
  add("agent", absl::AsciiStrToLower(filter.agent()));
  return facets;
}

std::vector<std::string> FacetsOf(const v1::SessionSpec& spec) {
  v1::SessionFilter exact;
  exact.set_association_id(spec.association_id());
  exact.set_chat(spec.chat());
  exact.set_parent_id(spec.parent_id());
  *exact.mutable_labels() = spec.labels();
  exact.set_agent(ExecutorName(spec));
  return FacetsOf(exact);
}

// Facets whose union holds every match.
std::set<std::string> FacetsToScan(const v1::SessionFilter& filter) {
  std::set<std::string> by_state;
  for (const int state : filter.states()) by_state.insert(StateFacet(state));
  if (by_state.empty()) {
    for (const int reason : filter.exit_reasons())
      by_state.insert(StateFacet(StateFor(static_cast<v1::ExitReason>(reason))));
  }
  if (by_state == std::set<std::string>{kUnfinished}) return by_state;
  const std::vector<std::string> others = FacetsOf(filter);
  const bool only_by_agent = others.size() == 1 && !filter.agent().empty();
  if (!by_state.empty() && (others.empty() || only_by_agent)) return by_state;
  return {others.empty() ? kAll : others.front()};
}

template <typename Keys>
absl::StatusOr<std::vector<std::string>> ScanUnfinished(const Keys& keys) {
  std::vector<std::string> ids;
  PERCH_RETURN_IF_ERROR(
      keys.Scan(FacetPrefix(kUnfinished), "", [&](absl::string_view rest, absl::string_view) {
        ids.push_back(IdAt(rest.substr(rest.find(kSeparator) + 1)));
        return true;
      }));
  return ids;
}

}  // namespace

void UpdateIndex(const v1::Session& session, v1::SessionState previous, Batch& batch) {
  if (previous == v1::SESSION_STATE_UNSPECIFIED) {
    batch.Put(EntryKey(kAll, session), "");
    for (const std::string& facet : FacetsOf(session.spec()))
      batch.Put(EntryKey(facet, session), "");
  } else if (StateFacet(previous) == StateFacet(session.state())) {
    return;
  } else {
    batch.CancelPut(EntryKey(StateFacet(previous), session));
  }
  batch.Put(EntryKey(StateFacet(session.state()), session), "");
}

void RemoveFromIndex(const v1::Session& session, Batch& batch) {
  batch.CancelPut(EntryKey(kAll, session));
  batch.CancelPut(EntryKey(StateFacet(session.state()), session));
  for (const std::string& facet : FacetsOf(session.spec()))
    batch.CancelPut(EntryKey(facet, session));
}

absl::StatusOr<std::vector<std::string>> UnfinishedIds(const Database& database) {
  return ScanUnfinished(database);
}

absl::StatusOr<std::vector<std::string>> UnfinishedIds(const Database::Snapshot& snapshot) {
  return ScanUnfinished(snapshot);
}

absl::StatusOr<std::vector<std::string>> CandidatePositions(const Database& database,
                                                            const std::string& tenant,
                                                            const v1::SessionFilter& filter,
                                                            const std::string& after,
                                                            size_t count) {
  std::vector<std::string> positions;
  for (const std::string& facet : FacetsToScan(filter)) {
    const size_t enough = positions.size() + count;
    PERCH_RETURN_IF_ERROR(database.Scan(TenantPrefix(facet, tenant),
                                        absl::StrCat(after, kSeparator),
                                        [&](absl::string_view position, absl::string_view) {
                                          if (IsPosition(position))
                                            positions.emplace_back(position);
                                          return positions.size() < enough;
                                        }));
  }
  std::ranges::sort(positions);
  // A session that changes state between two scans is met twice.
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  positions.resize(std::min(positions.size(), count));
  return positions;
}

absl::StatusOr<std::vector<std::string>> IdsSince(const Database& database,
                                                  const std::string& tenant, v1::SessionState state,
                                                  absl::Time since, size_t count) {
  const std::string oldest = NewestFirst(since);
  std::vector<std::string> ids;
  PERCH_RETURN_IF_ERROR(database.Scan(TenantPrefix(StateFacet(state), tenant), "",
                                      [&](absl::string_view position, absl::string_view) {
                                        if (position > oldest) return false;
                                        ids.push_back(IdAt(position));
                                        return ids.size() < count;
                                      }));
  return ids;
}

std::string PositionOf(const v1::Session& session) {
  return NewestFirst(FromProto(session.create_time())) + session.id();
}

bool IsPosition(absl::string_view text) {
  return text.size() > kTimeDigits &&
         std::ranges::all_of(text.substr(0, kTimeDigits), absl::ascii_isxdigit);
}

std::string IdAt(absl::string_view position) { return std::string(position.substr(kTimeDigits)); }

bool Matches(const v1::SessionFilter& filter, const v1::Session& session) {
  if (!filter.states().empty() && std::ranges::count(filter.states(), session.state()) == 0) {
    return false;
  }
  const auto& reasons = filter.exit_reasons();
  if (!reasons.empty() && std::ranges::count(reasons, session.exit_reason()) == 0) return false;
  const std::vector<std::string> facets = FacetsOf(session.spec());
  return std::ranges::all_of(FacetsOf(filter), [&facets](const std::string& wanted) {
    return std::ranges::find(facets, wanted) != facets.end();
  });
}

}  // namespace perch
