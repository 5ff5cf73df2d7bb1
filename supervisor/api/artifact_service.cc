#include <algorithm>

#include "absl/strings/str_cat.h"
#include "perch/v1/artifact_service.grpc.pb.h"
#include "policy/tenant.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"

namespace perch {
namespace {

class ReadCall final : public PullStream<v1::ReadArtifactResponse> {
 public:
  ReadCall(grpc::CallbackServerContext& context, Services& services,
           v1::ReadArtifactRequest request)
      : PullStream(context, services.reads), services_(services), request_(std::move(request)) {}

 private:
  absl::StatusOr<std::vector<v1::ReadArtifactResponse>> Pull() override {
    std::vector<v1::ReadArtifactResponse> responses(1);
    if (!reader_) {
      PERCH_RETURN_IF_ERROR(Open());
      *responses[0].mutable_artifact() = reader_->artifact();
    }
    responses[0].set_offset(offset_);
    if (offset_ < end_) {
      PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, reader_->PieceAt(offset_));
      responses[0].set_data(std::string(piece.substr(0, end_ - offset_)));
      offset_ += responses[0].data().size();
    }
    if (offset_ == end_) End(absl::OkStatus());
    return responses;
  }

  absl::Status Open() {
    PERCH_ASSIGN_OR_RETURN(const std::string tenant, ResolveTenant(request_.tenant()));
    PERCH_ASSIGN_OR_RETURN(reader_, services_.artifacts.Open(tenant, request_.ref()));
    const v1::ByteRange& range = request_.bytes();
    offset_ = range.offset();
    end_ = reader_->size();
    if (offset_ > end_) {
      return absl::OutOfRangeError(absl::StrCat("the range starts at byte ", offset_, ", and ",
                                                request_.ref(), " has ", end_, " bytes"));
    }
    if (range.has_length()) end_ = offset_ + std::min(range.length(), end_ - offset_);
    return absl::OkStatus();
  }

  const Services& services_;
  const v1::ReadArtifactRequest request_;
  std::optional<ArtifactReader> reader_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
};

class ArtifactService final : public v1::ArtifactService::CallbackService {
 public:
  explicit ArtifactService(Services& services) : services_(services) {}

  grpc::ServerWriteReactor<v1::ReadArtifactResponse>* ReadArtifact(
      grpc::CallbackServerContext* context, const v1::ReadArtifactRequest* request) override {
    const auto call = std::make_shared<ReadCall>(*context, services_, *request);
    call->Begin();
    call->Wake();
    return call.get();
  }

 private:
  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeArtifactService(Services& services) {
  return std::make_shared<ArtifactService>(services);
}

}  // namespace perch
