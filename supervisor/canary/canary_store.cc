#include "supervisor/canary/canary_store.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/proto_time.h"
#include "base/stored_message.h"
#include "base/text.h"
#include "policy/limits.h"
#include "routing/canary/canary_spec.h"

namespace perch {
namespace {

constexpr char kCanaryPrefix[] = "canary/";
// After every key's rest.
constexpr char kEnd[] = "\xff";
constexpr size_t kRunsPerRead = 1000;

std::string CanaryKey(const std::string& tenant, const std::string& id) {
  return absl::StrCat(kCanaryPrefix, tenant, "/", id);
}

std::string LiveKey(const std::string& tenant) { return "canary-live/" + tenant; }

std::string AgePrefix(const std::string& tenant) {
  return absl::StrCat("canary-age/", tenant, "/");
}

std::string AgeKey(const v1::Canary& canary) {
  const int64_t age = INT64_MAX - absl::ToUnixMicros(FromProto(canary.create_time()));
  return absl::StrCat(AgePrefix(canary.tenant()), absl::Hex(age, absl::kZeroPad16), canary.id());
}

std::string RunPrefix(const std::string& canary_id, std::optional<uint64_t> unit) {
  return absl::StrCat("canary-run/", canary_id, "/",
                      unit ? absl::StrCat(absl::Hex(*unit, absl::kZeroPad16)) : "");
}

std::string RunKey(const CanaryStore::Run& run) {
  return RunPrefix(run.assignment().canary_id(), run.assignment().unit()) + run.session_id();
}

std::string CheckPrefix(const v1::ProxySetup& setup) {
  return absl::StrCat("proxy-check/", NameOfSetup(setup), "/");
}

}  // namespace

void CanaryStore::Index(const v1::Canary& canary, Batch& batch) {
  batch.Put(AgeKey(canary), canary.id());
  if (canary.spec().has_live()) batch.Put(LiveKey(canary.tenant()), canary.id());
}

void CanaryStore::Save(const Record& record, Batch& batch) {
  batch.Put(CanaryKey(record.canary().tenant(), record.canary().id()), record.SerializeAsString());
}

void CanaryStore::Retire(const v1::Canary& canary, Batch& batch) {
  if (canary.spec().has_live()) batch.Delete(LiveKey(canary.tenant()));
}

absl::StatusOr<std::optional<CanaryStore::Record>> CanaryStore::Load(const std::string& tenant,
                                                                     const std::string& id) const {
  return LoadMessage<Record>(database_, CanaryKey(tenant, id));
}

absl::StatusOr<std::optional<CanaryStore::Record>> CanaryStore::LoadLive(
    const std::string& tenant) const {
  const absl::StatusOr<std::string> id = database_.Get(LiveKey(tenant));
  if (absl::IsNotFound(id.status())) return std::nullopt;
  PERCH_RETURN_IF_ERROR(id.status());
  PERCH_ASSIGN_OR_RETURN(std::optional<Record> record, Load(tenant, *id));
  // A node that joins a cluster brings its mark for a canary that may have been stopped there.
  if (record && record->canary().has_stop_time()) return std::nullopt;
  return record;
}

absl::StatusOr<CanaryStore::Record> CanaryStore::Find(const std::string& tenant,
                                                      const std::string& prefix) const {
  std::string id = absl::AsciiStrToLower(prefix);
  if (id.empty()) {
    PERCH_ASSIGN_OR_RETURN(std::optional<Record> live, LoadLive(tenant));
    if (live) return *std::move(live);
    PERCH_ASSIGN_OR_RETURN(const auto newest, database_.Range(AgePrefix(tenant), "", kEnd, 1));
    if (newest.empty()) {
      return absl::NotFoundError(
          "there is no canary; `perch canary start` or `perch canary bench` makes one");
    }
    id = newest[0].value;
  }
  std::vector<Record> found;
  PERCH_RETURN_IF_ERROR(
      ScanMessages<Record>(database_, CanaryKey(tenant, id), "", [&](Record record) {
        found.push_back(std::move(record));
        return found.size() < 2;
      }));
  if (found.size() == 1) return std::move(found[0]);
  const std::string shown = absl::StrCat("\"", OneLine(prefix, 64), "\"");
  return found.empty() ? absl::NotFoundError("no canary has the id " + shown)
                       : absl::InvalidArgumentError("several canaries' ids start with " + shown);
}

absl::StatusOr<v1::ListCanariesResponse> CanaryStore::List(
    const std::string& tenant, const v1::ListCanariesRequest& request) const {
  const size_t size = PageSize(request.page_size());
  PERCH_ASSIGN_OR_RETURN(const auto entries,
                         database_.Range(AgePrefix(tenant), request.page_token(), kEnd, size + 1));
  v1::ListCanariesResponse page;
  for (size_t index = 0; index < std::min(size, entries.size()); ++index) {
    PERCH_ASSIGN_OR_RETURN(const std::optional<Record> record, Load(tenant, entries[index].value));
    if (!record) continue;
    v1::CanarySpec& spec = *(*page.add_canaries() = record->canary()).mutable_spec();
    if (spec.has_bench()) spec.mutable_bench()->clear_tasks();
  }
  if (entries.size() > size) page.set_next_page_token(entries[size - 1].rest);
  return page;
}

absl::Status CanaryStore::VisitAll(const std::function<void(v1::Canary&)>& visit) const {
  return ScanMessages<Record>(database_, kCanaryPrefix, "", [&visit](Record record) {
    visit(*record.mutable_canary());
    return true;
  });
}

void CanaryStore::SaveRun(const Run& run, Batch& batch) {
  batch.Put(RunKey(run), run.SerializeAsString());
}

absl::Status CanaryStore::VisitRuns(const std::string& canary_id, std::optional<uint64_t> unit,
                                    const std::function<void(Run)>& visit) const {
  for (std::string after;;) {
    PERCH_ASSIGN_OR_RETURN(const auto entries,
                           database_.Range(RunPrefix(canary_id, unit), after, kEnd, kRunsPerRead));
    for (const Database::Entry& entry : entries) {
      Run run;
      PERCH_RETURN_IF_ERROR(ParseStored(entry.value, run));
      visit(std::move(run));
    }
    if (entries.size() < kRunsPerRead) return absl::OkStatus();
    after = entries.back().rest;
  }
}

void CanaryStore::SaveCheck(const v1::ProxyCheck& check, Batch& batch) {
  batch.Put(CheckPrefix(check.setup()) + check.corpus_sha256(), check.SerializeAsString());
}

absl::StatusOr<std::optional<v1::ProxyCheck>> CanaryStore::LoadCheck(
    const v1::ProxySetup& setup) const {
  std::optional<v1::ProxyCheck> found;
  PERCH_RETURN_IF_ERROR(
      ScanMessages<v1::ProxyCheck>(database_, CheckPrefix(setup), "", [&](v1::ProxyCheck check) {
        found = std::move(check);
        return found->failures().empty();
      }));
  return found;
}

absl::Status CanaryStore::ForgetIdle(absl::Time time) const {
  std::vector<v1::Canary> old;
  PERCH_RETURN_IF_ERROR(VisitAll([&](const v1::Canary& canary) {
    const bool is_live = canary.spec().has_live() && !canary.has_stop_time();
    if (!is_live && std::max(FromProto(canary.create_time()), FromProto(canary.stop_time())) < time)
      old.push_back(canary);
  }));
  for (const v1::Canary& canary : old) {
    Batch batch;
    bool is_idle = true;
    PERCH_RETURN_IF_ERROR(VisitRuns(canary.id(), std::nullopt, [&](const Run& run) {
      is_idle &=
          run.state() != v1::SESSION_STATE_UNSPECIFIED && FromProto(run.create_time()) < time;
      batch.Delete(RunKey(run));
    }));
    batch.Delete(AgeKey(canary));
    batch.Delete(CanaryKey(canary.tenant(), canary.id()));
    if (is_idle) PERCH_RETURN_IF_ERROR(database_.Write(batch, Durability::kBuffered));
  }
  return absl::OkStatus();
}

}  // namespace perch
