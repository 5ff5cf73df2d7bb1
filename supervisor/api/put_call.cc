#include "absl/strings/str_cat.h"
#include "base/crash_point.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/units.h"
#include "policy/limits.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/sessions/put_seed.h"
#include "supervisor/sessions/retention.h"

namespace perch {
namespace {

// A put that needs a file leaves this much for the spools and the journal of running sessions.
constexpr uint64_t kSpareBytes = 64 << 20;
constexpr int kMaxPurposes = 64;

absl::Status CheckName(absl::string_view what, const std::string& name) {
  if (name.size() <= kMaxNameBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " is limited to ", kMaxNameBytes, " bytes"));
}

// Reads one piece at a time, so a fast client costs no memory. It deletes itself.
class PutCall final : public grpc::ServerReadReactor<v1::PutArtifactRequest> {
 public:
  PutCall(grpc::CallbackServerContext& context, Services& services,
          v1::PutArtifactResponse& response)
      : context_(context),
        services_(services),
        response_(response),
        caller_(services.gate.Admit(context, v1::PutArtifactRequest())) {
    if (!caller_.ok()) {
      Finish(ToGrpc(context_, caller_.status()));
      return;
    }
    // A client that cannot read its input twice waits for this.
    context.AddInitialMetadata("perch-admitted", "true");
    StartSendInitialMetadata();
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
    absl::Status status = caller_->CheckStillValid();
    if (status.ok()) status = has_piece ? Take() : Complete();
    if (has_piece && status.ok()) return status;
    writer_.reset();
    caller_->open_call.reset();
    if (!status.ok()) services_.artifacts.RemoveOrphans().IgnoreError();
    return status;
  }

  void OnDone() override { delete this; }

  absl::Status Begin() {
    PERCH_RETURN_IF_ERROR(caller_->ActFor(piece_.tenant()));
    PERCH_RETURN_IF_ERROR(CheckName("the owner's name", piece_.owner()));
    PERCH_RETURN_IF_ERROR(CheckName("the request id", piece_.request_id()));
    if (piece_.has_size()) declared_size_ = piece_.size();
    PERCH_RETURN_IF_ERROR(CheckSize(piece_.size()));
    if (piece_.purposes_size() > kMaxPurposes) {
      return absl::InvalidArgumentError(
          absl::StrCat("an artifact has at most ", kMaxPurposes, " purposes"));
    }
    for (const std::string& purpose : piece_.purposes()) {
      PERCH_RETURN_IF_ERROR(CheckName("a purpose", purpose));
    }
    v1::Artifact description;
    *description.mutable_purposes() = piece_.purposes();
    description.set_kind(piece_.kind());
    description.set_owner(piece_.owner());
    description.set_pinned(piece_.pinned());
    const std::string seed =
        piece_.request_id().empty() ? RandomId() : SeedOfPut(caller_->tenant, piece_.request_id());
    PERCH_ASSIGN_OR_RETURN(
        ArtifactWriter writer,
        services_.artifacts.Create(caller_->tenant, std::move(description), seed));
    writer_.emplace(std::move(writer));

    // Only now, when no other call can commit this ref.
    const auto earlier = services_.artifacts.Find(caller_->tenant, writer_->ref());
    if (earlier.ok()) {
      earlier_ = *earlier;
    } else if (!absl::IsNotFound(earlier.status())) {
      return earlier.status();
    }
    return IsStored() ? absl::OkStatus() : services_.CheckStore();
  }

  // Then the content is only compared.
  bool IsStored() const { return earlier_ && !earlier_->artifact().expired(); }

  absl::Status CheckSize(uint64_t size) const {
    const uint64_t limit = services_.config().store.max_artifact;
    if (limit == 0 || size <= limit) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("the content is over the limit of ",
                                                   FormatSize(limit), " (store.max_artifact)"));
  }

  absl::Status CheckRoom() const {
    PERCH_RETURN_IF_ERROR(services_.CheckQuota(caller_->tenant, 0));
    if (!writer_->has_file()) return absl::OkStatus();
    const std::string& directory = services_.artifacts.directory();
    PERCH_ASSIGN_OR_RETURN(const uint64_t free_bytes, FreeBytes(directory));
    if (free_bytes >= kSpareBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the disk that holds ", directory, " is too full for this; its last ",
                     FormatSize(kSpareBytes), " are kept for sessions"));
  }

  absl::Status Take() {
    if (!writer_) PERCH_RETURN_IF_ERROR(Begin());
    if (ended_) return absl::InvalidArgumentError("the stream goes on after its last piece");
    ended_ = piece_.last();
    size_ += piece_.data().size();
    PERCH_RETURN_IF_ERROR(CheckSize(size_));
    if (earlier_) hash_.Update(piece_.data());
    if (IsStored()) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(writer_->Append(piece_.data()));
    return CheckRoom();
  }

  // A cancelled stream ends like a whole one, so the client must have said where its end is.
  absl::Status CheckWhole() {
    if (declared_size_ && *declared_size_ != size_) {
      return absl::InvalidArgumentError(
          absl::StrCat("the stream has ", size_, " bytes, and declared ", *declared_size_));
    }
    if (!ended_) {
      return absl::InvalidArgumentError("the stream's final piece must have `last`");
    }
    if (earlier_ && hash_.Finish() != earlier_->artifact().content().sha256()) {
      return absl::AlreadyExistsError(
          absl::StrCat("the key of this put already names other content: ", writer_->ref()));
    }
    return absl::OkStatus();
  }

  absl::Status Complete() {
    PERCH_RETURN_IF_ERROR(CheckWhole());
    if (IsStored()) {
      *response_.mutable_artifact() = Describe(*earlier_, services_.config().store);
      return absl::OkStatus();
    }
    PERCH_ASSIGN_OR_RETURN(const FinishedArtifact finished, writer_->Finish());
    PERCH_RETURN_IF_ERROR(services_.CheckQuota(caller_->tenant, 0));
    CrashPoint("store.before_put", writer_->ref());
    PERCH_RETURN_IF_ERROR(services_.artifacts.Commit({finished}, {}));
    CrashPoint("store.after_put", writer_->ref());
    *response_.mutable_artifact() = Describe(finished.record, services_.config().store);
    return absl::OkStatus();
  }

  grpc::CallbackServerContext& context_;
  Services& services_;
  v1::PutArtifactResponse& response_;
  absl::StatusOr<Caller> caller_;
  std::mutex mutex_;
  v1::PutArtifactRequest piece_;
  std::optional<uint64_t> declared_size_;
  std::optional<ArtifactWriter> writer_;
  uint64_t size_ = 0;
  bool ended_ = false;
  // What the request id was used for before, and the hash to compare with it.
  std::optional<ArtifactStore::Record> earlier_;
  Sha256 hash_;
};

}  // namespace

grpc::ServerReadReactor<v1::PutArtifactRequest>* StartPut(grpc::CallbackServerContext& context,
                                                          Services& services,
                                                          v1::PutArtifactResponse& response) {
  return new PutCall(context, services, response);
}

}  // namespace perch
