#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "artifacts/projection/projection.h"
#include "perch/v1/artifact_service.grpc.pb.h"
#include "policy/limits.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/sessions/purge.h"
#include "supervisor/sessions/request.h"
#include "supervisor/sessions/retention.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

absl::Status ListStored(const Context& context, const Services& services, const std::string& tenant,
                        const v1::ListArtifactsRequest& request,
                        v1::ListArtifactsResponse& response) {
  // A page ends after this many, however few match, but only at a ref of the tenant's own.
  constexpr size_t kMaxExamined = 10'000;
  std::string position = request.page_token();
  if (!position.empty() && !absl::StartsWith(position, kRefPrefix)) {
    return absl::InvalidArgumentError("the page token is not one that this call gave");
  }
  const int64_t wanted =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  std::string last_own;
  for (size_t examined = 0; examined < kMaxExamined || last_own.empty();) {
    if (context.IsCancelled()) return absl::CancelledError("the call was cancelled");
    PERCH_ASSIGN_OR_RETURN(const auto records, services.artifacts.List(position));
    if (records.empty()) return absl::OkStatus();
    examined += records.size();
    for (const ArtifactStore::Record& record : records) {
      const v1::Artifact& artifact = record.artifact();
      if (record.tenant() != tenant) continue;
      last_own = artifact.content().ref();
      if (artifact.expired() || (!request.owner().empty() && artifact.owner() != request.owner()) ||
          (request.has_pinned() && artifact.pinned() != request.pinned())) {
        continue;
      }
      if (response.artifacts_size() == wanted) {
        response.set_next_page_token(response.artifacts().rbegin()->content().ref());
        return absl::OkStatus();
      }
      *response.add_artifacts() = Describe(record, services.config().store);
    }
  }
  response.set_next_page_token(last_own);
  return absl::OkStatus();
}

absl::Status ProjectStored(const Context& context, const Services& services,
                           const std::string& tenant, const v1::ProjectArtifactRequest& request,
                           v1::ProjectArtifactResponse& response) {
  if (request.budget_bytes() > kMaxProjectionBytes || request.query().size() > kMaxQueryBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the budget is limited to ", kMaxProjectionBytes,
                                                   " bytes, and the query to ", kMaxQueryBytes));
  }
  PERCH_ASSIGN_OR_RETURN(ArtifactReader content, services.artifacts.Open(tenant, request.ref()));
  content.StopWhen([&context] { return context.IsCancelled(); });
  const size_t budget =
      request.budget_bytes() == 0 ? kDefaultProjectionBytes : request.budget_bytes();
  const bool may_hold_knowledge = !content.record().artifact().purposes().empty();
  PERCH_ASSIGN_OR_RETURN(
      *response.mutable_projection(),
      Project(content, {.budget = budget,
                        .failed = request.failed(),
                        .query = request.query(),
                        .compressor = may_hold_knowledge ? nullptr : services.compressor.get()}));
  *response.mutable_artifact() = Describe(content.record(), services.config().store);
  response.set_failed(request.failed());
  return absl::OkStatus();
}

class ArtifactService final : public v1::ArtifactService::CallbackService {
 public:
  explicit ArtifactService(Services& services) : services_(services) {}

  grpc::ServerReadReactor<v1::PutArtifactRequest>* PutArtifact(
      Context* context, v1::PutArtifactResponse* response) override {
    return StartPut(*context, services_, *response);
  }

  grpc::ServerUnaryReactor* GetArtifact(Context* context, const v1::GetArtifactRequest* request,
                                        v1::GetArtifactResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(const auto record, services_.artifacts.FindReadable(
                                                                  caller.tenant, request->ref()));
                    *response->mutable_artifact() = Describe(record, services_.config().store);
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* ListArtifacts(Context* context, const v1::ListArtifactsRequest* request,
                                          v1::ListArtifactsResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
                    return ListStored(*context, services_, caller.tenant, *request, *response);
                  });
  }

  grpc::ServerWriteReactor<v1::ReadArtifactResponse>* ReadArtifact(
      Context* context, const v1::ReadArtifactRequest* request) override {
    return StartRead(*context, services_, *request);
  }

  grpc::ServerWriteReactor<v1::GrepArtifactResponse>* GrepArtifact(
      Context* context, const v1::GrepArtifactRequest* request) override {
    return StartGrep(*context, services_, *request);
  }

  grpc::ServerUnaryReactor* ProjectArtifact(Context* context,
                                            const v1::ProjectArtifactRequest* request,
                                            v1::ProjectArtifactResponse* response) override {
    return Answer(services_.gate, context, request, services_.projections,
                  [=, this](const Caller& caller) -> absl::Status {
                    return ProjectStored(*context, services_, caller.tenant, *request, *response);
                  });
  }

  grpc::ServerUnaryReactor* PinArtifact(Context* context, const v1::PinArtifactRequest* request,
                                        v1::PinArtifactResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(const auto record,
                                           services_.artifacts.SetPinned(
                                               caller.tenant, request->ref(), request->pinned()));
                    *response->mutable_artifact() = Describe(record, services_.config().store);
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* PurgeArtifacts(Context* context,
                                           const v1::PurgeArtifactsRequest* request,
                                           v1::PurgeArtifactsResponse* response) override {
    return Answer(services_.gate, context, request, services_.results,
                  [=, this](const Caller& caller) -> absl::Status {
                    // A condition that was ignored would purge more than the caller meant.
                    PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(*request));
                    PERCH_ASSIGN_OR_RETURN(*response, Purge(services_, caller.tenant, *request));
                    return absl::OkStatus();
                  });
  }

 private:
  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeArtifactService(Services& services) {
  return std::make_shared<ArtifactService>(services);
}

}  // namespace perch
