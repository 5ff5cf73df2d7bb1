#include <algorithm>

#include "absl/strings/str_cat.h"
#include "artifacts/store/grep.h"
#include "supervisor/api/artifact_calls.h"

namespace perch {
namespace {

class ReadCall final : public PullStream<v1::ReadArtifactResponse> {
 public:
  ReadCall(grpc::CallbackServerContext& context, Services& services,
           v1::ReadArtifactRequest request)
      : PullStream(context, services.gate.Admit(context, request), services.reads),
        services_(services),
        request_(std::move(request)) {}

 private:
  absl::StatusOr<std::vector<v1::ReadArtifactResponse>> Pull() override {
    std::vector<v1::ReadArtifactResponse> responses(1);
    if (!reader_) {
      PERCH_ASSIGN_OR_RETURN(reader_, services_.artifacts.Open(caller()->tenant, request_.ref()));
      PERCH_RETURN_IF_ERROR(request_.has_lines() ? Select(request_.lines())
                                                 : Select(request_.bytes()));
      *responses[0].mutable_artifact() = reader_->artifact();
    }
    responses[0].set_offset(offset_);
    responses[0].set_end_offset(end_);
    if (offset_ < end_) {
      PERCH_ASSIGN_OR_RETURN(const absl::string_view piece, reader_->PieceAt(offset_));
      responses[0].set_data(std::string(piece.substr(0, end_ - offset_)));
      offset_ += responses[0].data().size();
    }
    if (offset_ == end_) End(absl::OkStatus());
    return responses;
  }

  absl::Status PastTheEnd(absl::string_view unit, uint64_t start, uint64_t count) const {
    return absl::OutOfRangeError(absl::StrCat("the range starts at ", unit, " ", start, ", and ",
                                              request_.ref(), " has ", count, " ", unit, "s"));
  }

  absl::Status Select(const v1::ByteRange& range) {
    offset_ = range.offset();
    end_ = reader_->size();
    if (offset_ > end_) return PastTheEnd("byte", offset_, end_);
    if (range.has_length()) end_ = offset_ + std::min(range.length(), end_ - offset_);
    return absl::OkStatus();
  }

  absl::Status Select(const v1::LineRange& range) {
    PERCH_RETURN_IF_ERROR(CheckLineRange(range));
    const uint64_t lines = reader_->record().artifact().lines();
    if (range.first() > std::max<uint64_t>(lines, 1))
      return PastTheEnd("line", range.first(), lines);
    PERCH_ASSIGN_OR_RETURN(offset_, reader_->OffsetAfterLines(range.first() - 1));
    PERCH_ASSIGN_OR_RETURN(end_,
                           reader_->OffsetAfterLines(range.has_last() ? range.last() : lines));
    return absl::OkStatus();
  }

  const Services& services_;
  const v1::ReadArtifactRequest request_;
  std::optional<ArtifactReader> reader_;
  uint64_t offset_ = 0;
  uint64_t end_ = 0;
};

class GrepCall final : public PullStream<v1::GrepArtifactResponse> {
 public:
  GrepCall(grpc::CallbackServerContext& context, Services& services,
           v1::GrepArtifactRequest request)
      : PullStream(context, services.gate.Admit(context, request), services.searches),
        services_(services),
        request_(std::move(request)) {}

 private:
  absl::StatusOr<std::vector<v1::GrepArtifactResponse>> Pull() override {
    if (!grep_) {
      PERCH_ASSIGN_OR_RETURN(ArtifactReader reader,
                             services_.artifacts.Open(caller()->tenant, request_.ref()));
      PERCH_ASSIGN_OR_RETURN(grep_, Grep::Create(std::move(reader), request_));
    }
    std::vector<v1::GrepArtifactResponse> responses;
    PERCH_ASSIGN_OR_RETURN(v1::GrepArtifactResponse found, grep_->Next());
    if (!found.lines().empty()) responses.push_back(std::move(found));
    // A long search takes turns with the others, and can be cancelled between them.
    grep_->done() ? End(absl::OkStatus()) : Wake();
    return responses;
  }

  const Services& services_;
  const v1::GrepArtifactRequest request_;
  std::unique_ptr<Grep> grep_;
};

}  // namespace

grpc::ServerWriteReactor<v1::ReadArtifactResponse>* StartRead(
    grpc::CallbackServerContext& context, Services& services,
    const v1::ReadArtifactRequest& request) {
  return StartStream<ReadCall>(context, services, request);
}

grpc::ServerWriteReactor<v1::GrepArtifactResponse>* StartGrep(
    grpc::CallbackServerContext& context, Services& services,
    const v1::GrepArtifactRequest& request) {
  return StartStream<GrepCall>(context, services, request);
}

}  // namespace perch
