#include "perch/v1/session_service.grpc.pb.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"
#include "supervisor/api/session_calls.h"
#include "supervisor/sessions/cluster_link.h"
#include "supervisor/sessions/draft.h"
#include "supervisor/sessions/request.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

class SessionService final : public v1::SessionService::CallbackService {
 public:
  SessionService(Services& services, SessionManager& manager)
      : services_(services), manager_(manager) {}

  grpc::ServerUnaryReactor* StartSession(Context* context, const v1::StartSessionRequest* request,
                                         v1::StartSessionResponse* response) override {
    if (services_.cluster != nullptr) return StartInCluster(context, request, response);
    // git can be slow, and must not hold up the reads.
    const bool runs_git = request->spec().workspace().has_worktree_of();
    return ReadThenAnswer(
        context, *request, runs_git ? services_.launches : services_.reads,
        [=, this](const Caller& caller) { return DraftSubmission(services_, caller, *request); },
        [=, this](Submission submission) -> absl::Status {
          PERCH_ASSIGN_OR_RETURN(*response, manager_.Start(*request, std::move(submission)));
          return absl::OkStatus();
        });
  }

  grpc::ServerUnaryReactor* GetSession(Context* context, const v1::GetSessionRequest* request,
                                       v1::GetSessionResponse* response) override {
    return Answer(services_.gate, context, request, services_.loop,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response->mutable_session(),
                                           request->has_key()
                                               ? manager_.GetByKey(caller.tenant, request->key())
                                               : manager_.Get(caller.tenant, request->id()));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* ListSessions(Context* context, const v1::ListSessionsRequest* request,
                                         v1::ListSessionsResponse* response) override {
    return ReadThenAnswer(
        context, *request, services_.reads,
        [=, this](const Caller& caller) -> absl::StatusOr<v1::ListSessionsResponse> {
          PERCH_RETURN_IF_ERROR(ValidateFilter(request->filter()));
          return services_.journal.List(caller.tenant, *request);
        },
        [=, this](v1::ListSessionsResponse page) {
          for (v1::Session& session : *page.mutable_sessions()) manager_.Refresh(session);
          *response = std::move(page);
          return absl::OkStatus();
        });
  }

  grpc::ServerUnaryReactor* WaitSession(Context* context, const v1::WaitSessionRequest* request,
                                        v1::WaitSessionResponse* response) override {
    return StartWait(*context, services_, manager_, *request, *response);
  }

  grpc::ServerUnaryReactor* CancelSession(Context* context, const v1::CancelSessionRequest* request,
                                          v1::CancelSessionResponse* response) override {
    return Answer(services_.gate, context, request, services_.loop,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response->mutable_session(),
                                           manager_.Cancel(caller.tenant, request->id()));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerWriteReactor<v1::WatchSessionResponse>* WatchSession(
      Context* context, const v1::WatchSessionRequest* request) override {
    return StartWatch(*context, services_, manager_, *request);
  }

  grpc::ServerUnaryReactor* ListChats(Context* context, const v1::ListChatsRequest* request,
                                      v1::ListChatsResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response,
                                           services_.journal.ListChats(caller.tenant, *request));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* CloseChat(Context* context, const v1::CloseChatRequest* request,
                                      v1::CloseChatResponse* response) override {
    return Answer(services_.gate, context, request, services_.loop,
                  [=, this](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(*response->mutable_chat(),
                                           manager_.chats().Close(caller.tenant, request->name()));
                    return absl::OkStatus();
                  });
  }

 private:
  grpc::ServerUnaryReactor* StartInCluster(Context* context, const v1::StartSessionRequest* request,
                                           v1::StartSessionResponse* response) {
    ClusterLink& cluster = *services_.cluster;
    const auto& metadata = context->client_metadata();
    Wishes wishes{.only_if_free = metadata.contains(kOnlyIfFreeKey)};
    if (const auto id = metadata.find(kSessionIdKey); id != metadata.end())
      wishes.session_id.assign(id->second.data(), id->second.size());
    return Answer(services_.gate, context, request, cluster.waits(),
                  [=, this, &cluster](const Caller& caller) -> absl::Status {
                    PERCH_ASSIGN_OR_RETURN(Submission submission,
                                           DraftSubmission(services_, caller, *request));
                    PERCH_ASSIGN_OR_RETURN(*response,
                                           cluster.Start(*request, std::move(submission), wishes));
                    return absl::OkStatus();
                  });
  }

  // If the gate admits the call, runs `read`, which may block, on a worker, and then hands its
  // value to `finish` on the loop.
  template <typename Request, typename Read, typename Finish>
  grpc::ServerUnaryReactor* ReadThenAnswer(Context* context, const Request& request,
                                           WorkerPool& pool, Read read, Finish finish) {
    absl::StatusOr<Caller> admitted = services_.gate.Admit(*context, request);
    if (!admitted.ok()) return Refuse(*context, admitted.status());
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    pool.Post([=, this, caller = *std::move(admitted)]() mutable {
      auto read_value = read(caller);
      caller.open_call.reset();
      services_.loop.Post([=, value = std::move(read_value)]() mutable {
        reactor->Finish(ToGrpc(*context, value.ok() ? finish(*std::move(value)) : value.status()));
      });
    });
    return reactor;
  }

  Services& services_;
  SessionManager& manager_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeSessionService(Services& services, SessionManager& manager) {
  return std::make_shared<SessionService>(services, manager);
}

}  // namespace perch
