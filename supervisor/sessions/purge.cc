#include "supervisor/sessions/purge.h"

#include <set>

#include "absl/time/clock.h"
#include "base/on_loop.h"
#include "base/proto_time.h"
#include "supervisor/sessions/lifecycle.h"
#include "supervisor/sessions/retention.h"

namespace perch {
namespace {

using Records = std::vector<ArtifactStore::Record>;
using Names = std::set<std::string>;

// The loop waits for each page, so it is short.
constexpr size_t kNamedPageSize = 200;

// On the loop, which alone writes sessions. Returns the sessions that had quotes.
absl::StatusOr<Names> RemoveQuotes(const Services& services, const std::string& tenant,
                                   const Names& owners, bool dry_run) {
  Names cleared;
  Batch batch;
  for (const std::string& owner : owners) {
    absl::StatusOr<store::v1::SessionRecord> record = services.journal.Load(owner);
    if (absl::IsNotFound(record.status())) continue;
    PERCH_RETURN_IF_ERROR(record.status());
    v1::Session& session = *record->mutable_session();
    if (session.tenant() != tenant || !IsTerminal(session.state()) || !ClearQuotes(session))
      continue;
    Journal::Save(*record, session.state(), batch);
    cleared.insert(owner);
  }
  if (!dry_run && !cleared.empty()) {
    PERCH_RETURN_IF_ERROR(services.database->Write(batch, Durability::kSynced));
  }
  return cleared;
}

// Purges one request's artifacts, a page at a time.
class Purger {
 public:
  Purger(Services& services, const std::string& tenant, const v1::PurgeArtifactsRequest& request)
      : services_(services), tenant_(tenant), request_(request) {}

  absl::StatusOr<v1::PurgeArtifactsResponse> Run() {
    PERCH_RETURN_IF_ERROR(request_.refs().empty() ? PurgeListed() : PurgeNamed());
    if (!request_.dry_run()) PERCH_RETURN_IF_ERROR(services_.artifacts.RemoveOrphans());
    response_.set_cleared_sessions(cleared_.size());
    return response_;
  }

 private:
  absl::Status PurgeListed() {
    for (std::string position;;) {
      PERCH_ASSIGN_OR_RETURN(Records page, services_.artifacts.List(position));
      if (page.empty()) return absl::OkStatus();
      PERCH_RETURN_IF_ERROR(PurgePage(std::move(page)));
    }
  }

  absl::Status PurgeNamed() {
    // All are looked up first, so that a mistyped ref purges nothing.
    std::vector<Records> pages(1);
    for (const std::string& ref : Names(request_.refs().begin(), request_.refs().end())) {
      if (pages.back().size() == kNamedPageSize) pages.emplace_back();
      PERCH_ASSIGN_OR_RETURN(pages.back().emplace_back(), services_.artifacts.Find(tenant_, ref));
    }
    for (Records& page : pages) PERCH_RETURN_IF_ERROR(PurgePage(std::move(page)));
    return absl::OkStatus();
  }

  bool IsSelected(const ArtifactStore::Record& record) const {
    const v1::Artifact& artifact = record.artifact();
    return record.tenant() == tenant_ &&
           (request_.owner().empty() || artifact.owner() == request_.owner()) &&
           FromProto(artifact.create_time()) <= start_ - FromProto(request_.older_than());
  }

  absl::Status PurgePage(Records page) {
    Names owners;
    std::erase_if(page, [this](const auto& record) { return !IsSelected(record); });
    for (const ArtifactStore::Record& record : page) {
      if (record.artifact().expired()) owners.insert(record.artifact().owner());
    }
    std::erase_if(page, [](const auto& record) { return record.artifact().expired(); });
    const size_t selected = page.size();
    std::erase_if(page, [this](const auto& record) { return IsProtected(services_, record); });
    if (!request_.dry_run()) {
      PERCH_ASSIGN_OR_RETURN(page,
                             services_.artifacts.Expire(page, ArtifactStore::Removal::kOnRequest));
    }
    response_.set_kept(response_.kept() + selected - page.size());
    response_.set_purged(response_.purged() + page.size());
    for (const ArtifactStore::Record& record : page) {
      response_.set_freed_bytes(response_.freed_bytes() + record.artifact().stored_bytes());
      owners.insert(record.artifact().owner());
    }
    owners.erase("");
    return owners.empty() ? absl::OkStatus() : ClearSessions(owners);
  }

  absl::Status ClearSessions(const Names& owners) {
    PERCH_ASSIGN_OR_RETURN(Names cleared,
                           ClearStoredQuotes(services_, tenant_, owners, request_.dry_run()));
    cleared_.merge(cleared);
    return absl::OkStatus();
  }

  Services& services_;
  const std::string& tenant_;
  const v1::PurgeArtifactsRequest& request_;
  const absl::Time start_ = absl::Now();
  Names cleared_;
  v1::PurgeArtifactsResponse response_;
};

}  // namespace

bool ClearQuotes(v1::Session& session) {
  const size_t before = session.ByteSizeLong();
  session.clear_projection();
  session.clear_failed_commands();
  if (session.has_prompt()) {
    session.clear_title();
    // It may be in the agent's own words.
    if (session.launched()) session.clear_exit_detail();
  }
  return session.ByteSizeLong() < before;
}

absl::StatusOr<Names> ClearStoredQuotes(Services& services, const std::string& tenant,
                                        const Names& ids, bool dry_run) {
  return OnLoop(services.loop, [&] { return RemoveQuotes(services, tenant, ids, dry_run); });
}

absl::Status CheckPurgeRequest(const v1::PurgeArtifactsRequest& request) {
  if (request.refs().empty() && request.owner().empty() && !request.has_older_than()) {
    return absl::InvalidArgumentError("a purge needs refs, an owner or an age");
  }
  if (FromProto(request.older_than()) < absl::ZeroDuration()) {
    return absl::InvalidArgumentError("the age must not be negative");
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::PurgeArtifactsResponse> Purge(Services& services, const std::string& tenant,
                                                 const v1::PurgeArtifactsRequest& request) {
  PERCH_RETURN_IF_ERROR(CheckPurgeRequest(request));
  return Purger(services, tenant, request).Run();
}

}  // namespace perch
