#include "absl/strings/str_cat.h"
#include "base/ids.h"
#include "base/units.h"
#include "policy/limits.h"
#include "policy/tenant.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/sessions/retention.h"

namespace perch {
namespace {

// Reads one piece at a time, so a fast client costs no memory. It deletes itself.
class PutCall final : public grpc::ServerReadReactor<v1::PutArtifactRequest> {
 public:
  PutCall(grpc::CallbackServerContext& context, Services& services,
          v1::PutArtifactResponse& response)
      : context_(context), services_(services), response_(response) {
    StartRead(&piece_);
  }

 private:
  void OnReadDone(bool ok) override {
    services_.results.Post([this, ok] {
      const absl::Status status = Step(ok);
      if (ok && status.ok()) return StartRead(&piece_);
      Finish(ToGrpc(context_, status));
    });
  }

  absl::Status Step(bool has_piece) {
    // Steps never overlap, but what orders them is inside gRPC, where no sanitizer sees it.
    const std::lock_guard lock(mutex_);
    absl::Status status = has_piece ? Take() : Complete();
    if (has_piece && status.ok()) return status;
    if (writer_ && !committed_) services_.artifacts.Discard(writer_->ref());
    writer_.reset();
    return status;
  }

  void OnDone() override {
    // A cancelled stream ends like a whole one, and gRPC may tell them apart only now.
    if (committed_ && context_.IsCancelled()) {
      services_.results.Post([&store = services_.artifacts, record = *committed_] {
        store.SetPinned(record.tenant(), record.artifact().content().ref(), false).IgnoreError();
        store.Expire({record}).IgnoreError();
      });
    }
    delete this;
  }

  absl::Status Begin() {
    PERCH_ASSIGN_OR_RETURN(tenant_, ResolveTenant(piece_.tenant()));
    if (piece_.owner().size() > kMaxNameBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the owner's name is limited to ", kMaxNameBytes, " bytes"));
    }
    if (piece_.has_size()) declared_size_ = piece_.size();
    PERCH_RETURN_IF_ERROR(CheckSize(piece_.size()));
    PERCH_RETURN_IF_ERROR(services_.CheckStore());
    v1::Artifact description;
    description.set_kind(piece_.kind());
    description.set_owner(piece_.owner());
    description.set_pinned(piece_.pinned());
    writer_.emplace(services_.artifacts.Create(tenant_, std::move(description), RandomId()));
    return absl::OkStatus();
  }

  absl::Status CheckSize(uint64_t size) const {
    const uint64_t limit = services_.config.store.max_artifact;
    if (limit == 0 || size <= limit) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("the content is over the limit of ",
                                                   FormatSize(limit), " (store.max_artifact)"));
  }

  absl::Status Take() {
    if (!writer_) PERCH_RETURN_IF_ERROR(Begin());
    PERCH_RETURN_IF_ERROR(CheckSize(writer_->size() + piece_.data().size()));
    PERCH_RETURN_IF_ERROR(writer_->Append(piece_.data()));
    return services_.CheckQuota(tenant_, writer_->stored_bytes());
  }

  absl::Status Complete() {
    if (!writer_) PERCH_RETURN_IF_ERROR(Begin());
    if (declared_size_ && *declared_size_ != writer_->size()) {
      return absl::InvalidArgumentError(absl::StrCat("the stream has ", writer_->size(),
                                                     " bytes, and declared ", *declared_size_));
    }
    if (context_.IsCancelled()) return absl::CancelledError("the call was cancelled");
    PERCH_ASSIGN_OR_RETURN(const ArtifactStore::Record record, writer_->Finish());
    // One at a time, so that puts which fit singly cannot exceed the quota together.
    static std::mutex quota_mutex;
    const std::lock_guard lock(quota_mutex);
    PERCH_RETURN_IF_ERROR(services_.CheckQuota(tenant_, writer_->stored_bytes()));
    committed_ = record;
    *response_.mutable_artifact() = Describe(record, services_.config.store);
    return services_.artifacts.Commit({record}, {});
  }

  grpc::CallbackServerContext& context_;
  Services& services_;
  v1::PutArtifactResponse& response_;
  std::mutex mutex_;
  v1::PutArtifactRequest piece_;
  std::string tenant_;
  std::optional<uint64_t> declared_size_;
  std::optional<ArtifactWriter> writer_;
  // Set once the store may have it.
  std::optional<ArtifactStore::Record> committed_;
};

}  // namespace

grpc::ServerReadReactor<v1::PutArtifactRequest>* StartPut(grpc::CallbackServerContext& context,
                                                          Services& services,
                                                          v1::PutArtifactResponse& response) {
  return new PutCall(context, services, response);
}

}  // namespace perch
