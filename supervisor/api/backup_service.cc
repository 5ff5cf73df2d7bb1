#include "perch/v1/backup_service.grpc.pb.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/artifact_calls.h"
#include "supervisor/backup/backup.h"
#include "supervisor/sessions/request.h"
#include "supervisor/telemetry/log.h"

namespace perch {
namespace {

class BackupCall final : public PullStream<v1::CreateBackupResponse> {
 public:
  BackupCall(grpc::CallbackServerContext& context, Services& services,
             const v1::CreateBackupRequest& request)
      : PullStream(context, services.gate.Admit(context, request), services.searches),
        services_(services),
        request_(request) {}

  ~BackupCall() override {
    if (!backup_) return;
    backup_.reset();
    services_.results.Post([&store = services_.artifacts] { store.RemoveOrphans().IgnoreError(); });
  }

 private:
  absl::StatusOr<std::vector<v1::CreateBackupResponse>> Pull() override {
    if (!backup_) {
      // A filter that was ignored would send more than the caller meant.
      PERCH_RETURN_IF_ERROR(CheckFieldsAreKnown(request_));
      PERCH_ASSIGN_OR_RETURN(
          backup_, Backup::Begin(services_.home, *services_.database, services_.artifacts));
    }
    std::vector<v1::CreateBackupResponse> pieces(1);
    PERCH_ASSIGN_OR_RETURN(pieces[0], backup_->Next());
    if (pieces[0].has_summary()) {
      LogInfo("backup sent",
              {{"bytes", absl::StrCat(pieces[0].offset() + pieces[0].data().size())}});
      End(absl::OkStatus());
    }
    return pieces;
  }

  Services& services_;
  const v1::CreateBackupRequest request_;
  std::unique_ptr<Backup> backup_;
};

class BackupService final : public v1::BackupService::CallbackService {
 public:
  explicit BackupService(Services& services) : services_(services) {}

  grpc::ServerWriteReactor<v1::CreateBackupResponse>* CreateBackup(
      grpc::CallbackServerContext* context, const v1::CreateBackupRequest* request) override {
    return StartStream<BackupCall>(*context, services_, *request);
  }

 private:
  Services& services_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeBackupService(Services& services) {
  return std::make_shared<BackupService>(services);
}

}  // namespace perch
