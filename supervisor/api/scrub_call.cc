#include "artifacts/store/scrub.h"
#include "supervisor/api/artifact_calls.h"

namespace perch {
namespace {

class ScrubCall final : public PullStream<v1::ScrubStoreResponse> {
 public:
  ScrubCall(grpc::CallbackServerContext& context, Services& services)
      : PullStream(context, services.gate.Admit(context, v1::ScrubStoreRequest()),
                   services.searches),
        scrub_(services.artifacts) {}

 private:
  absl::StatusOr<std::vector<v1::ScrubStoreResponse>> Pull() override {
    PERCH_ASSIGN_OR_RETURN(v1::ScrubStoreResponse progress, scrub_.Next());
    if (scrub_.done()) End(absl::OkStatus());
    return std::vector{std::move(progress)};
  }

  Scrub scrub_;
};

}  // namespace

grpc::ServerWriteReactor<v1::ScrubStoreResponse>* StartScrub(grpc::CallbackServerContext& context,
                                                             Services& services) {
  return StartStream<ScrubCall>(context, services);
}

}  // namespace perch
