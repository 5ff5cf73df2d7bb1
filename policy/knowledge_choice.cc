#include "policy/knowledge_choice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace perch {
namespace {

// The first of `wanted` that `held` lacks.
std::optional<std::string> FindMissing(const Purposes& wanted, const Purposes& held) {
  for (const std::string& purpose : wanted) {
    if (!held.contains(purpose)) return OneLine(purpose, 80);
  }
  return std::nullopt;
}

}  // namespace

absl::Status SelectSources(const KnowledgeConfig& config, v1::Session& session) {
  const auto& asked = session.spec().knowledge();
  std::set<std::string> known;
  for (const auto& [name, source] : config) {
    if (!source.tenants.contains(session.tenant())) continue;
    const std::string& group = source.about.group();
    known.insert({name, group.empty() ? name : group});
    if (std::ranges::count(asked, name) > 0 ||
        (!group.empty() && std::ranges::count(asked, group) > 0)) {
      *session.add_knowledge() = source.about;
    }
  }
  for (const std::string& name : asked) {
    if (known.contains(name)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the config has no [knowledge.", OneLine(name, 40), "] for tenant ", session.tenant(),
        known.empty() ? "" : "; it has ", absl::StrJoin(known, ", ")));
  }
  return absl::OkStatus();
}

absl::Status DecideBypass(const std::optional<Purposes>& parent, const Purposes& chat,
                          v1::Session& session) {
  const Purposes selected = SelectedPurposes(session);
  Purposes all = selected;
  all.insert(chat.begin(), chat.end());
  if (const auto missing = parent ? FindMissing(all, *parent) : std::nullopt) {
    return absl::PermissionDeniedError(
        absl::StrCat("its parent did not select the purpose \"", *missing, "\""));
  }
  const auto left_out = FindMissing(chat, selected);
  if (left_out && all.size() > chat.size()) {
    return absl::FailedPreconditionError(
        absl::StrCat("its chat holds content of the purpose \"", *left_out,
                     "\", so a session that adds another must select both"));
  }
  session.mutable_purposes()->Assign(all.begin(), all.end());
  if (all.empty()) return absl::OkStatus();
  session.set_path(v1::PATH_DIRECT);
  session.set_path_reason(selected.empty() ? v1::PATH_REASON_KNOWLEDGE_IN_CHAT
                                           : v1::PATH_REASON_KNOWLEDGE_SELECTED);
  return absl::OkStatus();
}

const v1::KnowledgeSource* FindBlockingSource(const v1::Session& session) {
  for (const v1::KnowledgeSource& source : session.knowledge()) {
    const auto stands_in = [&source](const v1::KnowledgeSource& other) {
      return !other.has_fault() && !source.group().empty() && other.group() == source.group();
    };
    if (source.required() && source.has_fault() &&
        std::ranges::none_of(session.knowledge(), stands_in)) {
      return &source;
    }
  }
  return nullptr;
}

}  // namespace perch
