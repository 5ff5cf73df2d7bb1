#include "supervisor/archive/orphans.h"

#include "absl/time/clock.h"
#include "base/proto_time.h"
#include "supervisor/sessions/purge.h"

namespace perch {
namespace {

class OrphanPurger {
 public:
  OrphanPurger(const ArchivedRecords& archive, const std::string& tenant,
               const v1::PurgeArtifactsRequest& request,
               const std::function<void(const std::string&)>& on_purged)
      : archive_(archive), tenant_(tenant), request_(request), on_purged_(on_purged) {}

  const v1::PurgeArtifactsResponse& response() const { return response_; }
  const std::set<std::string>& owners() const { return owners_; }

  absl::Status PurgeNamed() {
    // All are looked up first, so that a mistyped ref purges nothing.
    const std::set<std::string> refs(request_.refs().begin(), request_.refs().end());
    for (const std::string& ref : refs) {
      PERCH_RETURN_IF_ERROR(FindOrphan(archive_, tenant_, ref).status());
    }
    for (const std::string& ref : refs) PERCH_RETURN_IF_ERROR(PurgeOne(ref, {}));
    return absl::OkStatus();
  }

  absl::Status PurgeOne(const std::string& ref, const std::set<std::string>& node_ids) {
    absl::StatusOr<ArchivedRecords::Record> record = FindOrphan(archive_, tenant_, ref);
    if (absl::IsNotFound(record.status())) return DropLeftovers(ref);
    PERCH_RETURN_IF_ERROR(record.status());
    const v1::Artifact artifact = record->artifact().artifact();
    if (node_ids.contains(record->node_id()) || !IsSelected(artifact)) return absl::OkStatus();
    if (artifact.pinned()) {
      response_.set_kept(response_.kept() + 1);
      return absl::OkStatus();
    }
    if (!artifact.expired()) {
      response_.set_purged(response_.purged() + 1);
      response_.set_freed_bytes(response_.freed_bytes() + artifact.stored_bytes());
      *record->mutable_artifact() =
          ArtifactStore::Tombstone(record->artifact(), ArtifactStore::Removal::kOnRequest);
    }
    if (!request_.dry_run()) {
      // A tombstone too, since the purge that left it may have been cut short.
      PERCH_RETURN_IF_ERROR(archive_.Bury(*record));
      on_purged_(ref);
    }
    return ClearSession(artifact.owner());
  }

 private:
  bool IsSelected(const v1::Artifact& artifact) const {
    return (request_.owner().empty() || artifact.owner() == request_.owner()) &&
           FromProto(artifact.create_time()) <= start_ - FromProto(request_.older_than());
  }

  // Its node stopped between the frames and their record. Their age is not known.
  absl::Status DropLeftovers(const std::string& ref) const {
    if (request_.dry_run() || FromProto(request_.older_than()) > absl::ZeroDuration()) {
      return absl::OkStatus();
    }
    PERCH_ASSIGN_OR_RETURN(const auto anyones, archive_.FindArtifact(ref));
    if (anyones || !ref.starts_with(std::string(kRefPrefix))) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(archive_.objects().Delete(kArchivedFrames + ref));
    return archive_.objects().AbandonUploads(kArchivedFrames + ref, absl::InfiniteFuture());
  }

  absl::Status ClearSession(const std::string& owner) {
    if (!owners_.insert(owner).second) return absl::OkStatus();
    PERCH_ASSIGN_OR_RETURN(auto record, archive_.FindSession(owner));
    if (!record || record->session().session().tenant() != tenant_ ||
        !ClearQuotes(*record->mutable_session()->mutable_session())) {
      return absl::OkStatus();
    }
    response_.set_cleared_sessions(response_.cleared_sessions() + 1);
    return request_.dry_run() ? absl::OkStatus() : archive_.SaveSession(*record);
  }

  const ArchivedRecords& archive_;
  const std::string& tenant_;
  const v1::PurgeArtifactsRequest& request_;
  const std::function<void(const std::string&)>& on_purged_;
  const absl::Time start_ = absl::Now();
  std::set<std::string> owners_;
  v1::PurgeArtifactsResponse response_;
};

}  // namespace

absl::StatusOr<ArchivedRecords::Record> FindOrphan(const ArchivedRecords& archive,
                                                   const std::string& tenant,
                                                   const std::string& ref) {
  PERCH_ASSIGN_OR_RETURN(auto record, archive.FindArtifact(ref));
  if (!record || record->artifact().tenant() != tenant) return ArtifactStore::NoSuchRef(ref);
  return *std::move(record);
}

absl::StatusOr<ArtifactStore::Record> PinOrphan(const ArchivedRecords& archive,
                                                const std::string& tenant, const std::string& ref,
                                                bool pinned) {
  PERCH_ASSIGN_OR_RETURN(ArchivedRecords::Record record, FindOrphan(archive, tenant, ref));
  PERCH_RETURN_IF_ERROR(ArtifactStore::CheckNotExpired(record.artifact()));
  record.mutable_artifact()->mutable_artifact()->set_pinned(pinned);
  PERCH_RETURN_IF_ERROR(archive.SaveArtifact(record, nullptr));
  // A purge writes its tombstone before it deletes. So one that came between the read and the write
  // shows here, and is not undone.
  PERCH_ASSIGN_OR_RETURN(const auto tombstone, archive.FindTombstone(ref));
  if (!tombstone || FromProto(tombstone->artifact().artifact().create_time()) !=
                        FromProto(record.artifact().artifact().create_time())) {
    return record.artifact();
  }
  PERCH_RETURN_IF_ERROR(archive.Bury(*tombstone));
  PERCH_RETURN_IF_ERROR(ArtifactStore::CheckNotExpired(tombstone->artifact()));
  return ArtifactStore::NoSuchRef(ref);
}

absl::StatusOr<v1::PurgeArtifactsResponse> PurgeOrphans(
    const ArchivedRecords& archive, const std::string& tenant,
    const v1::PurgeArtifactsRequest& request, const std::set<std::string>& node_ids,
    const std::function<void(const std::string&)>& on_purged, std::set<std::string>* owners) {
  PERCH_RETURN_IF_ERROR(CheckPurgeRequest(request));
  OrphanPurger purger(archive, tenant, request, on_purged);
  const auto purge = [&](const std::string& ref) { return purger.PurgeOne(ref, node_ids); };
  PERCH_RETURN_IF_ERROR(request.refs().empty()
                            ? archive.ListRefs(tenant, request.owner(), node_ids, purge)
                            : purger.PurgeNamed());
  if (owners != nullptr) owners->insert(purger.owners().begin(), purger.owners().end());
  return purger.response();
}

}  // namespace perch
