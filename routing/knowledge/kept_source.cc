#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/units.h"
#include "base/unix_socket.h"
#include "routing/knowledge/json_rpc.h"
#include "routing/knowledge/line_socket.h"
#include "routing/knowledge/source.h"
#include "routing/knowledge/source_keeper.h"

namespace perch {
namespace {

// A stdio server, through its keeper. Each request has a connection, and closing that cancels it.
class KeptSource final : public SourceClient {
 public:
  explicit KeptSource(const gateway::v1::Source& plan) : plan_(plan) {}

  SourceAnswer Send(const SourceRequest& request) override {
    HoldKeeper();
    absl::StatusOr<LineSocket> keeper = Connect(request.cancelled);
    const absl::Status sent = keeper.ok()
                                  ? keeper->Write(RpcRequest(request.is_write ? 1 : 0,
                                                             request.method, request.parameters))
                                  : keeper.status();
    if (!sent.ok()) return SourceAnswer::NotDone(WithContext("its keeper", sent).message());
    absl::StatusOr<std::string> line = keeper->Read(plan_.max_result_bytes() + 1024);
    const std::string too_large =
        "its answer is over the max_result of " + FormatSize(plan_.max_result_bytes());
    if (absl::IsOutOfRange(line.status())) return SourceAnswer::Unknown(too_large);
    if (!line.ok()) return SourceAnswer::Unknown(line.status().message());
    const JsonDocument document(*std::move(line));
    const JsonSpan response = document.root();
    if (response["not_done"]) return SourceAnswer::NotDone(response["not_done"].Text());
    if (response["unknown"]) return SourceAnswer::Unknown(response["unknown"].Text());
    SourceAnswer answer = SourceAnswer::Of(response);
    return answer.json.size() > plan_.max_result_bytes() ? SourceAnswer::Unknown(too_large)
                                                         : answer;
  }

  void Close() override {
    const std::lock_guard lock(mutex_);
    hold_.reset();
  }

 private:
  absl::StatusOr<LineSocket> Connect(const std::atomic<bool>* cancelled) const {
    PERCH_ASSIGN_OR_RETURN(const UniqueFd directory, OpenDirectory(plan_.keeper_directory()));
    PERCH_ASSIGN_OR_RETURN(UniqueFd fd, ConnectAt(directory.get(), kSourceSocketName));
    LineSocket keeper(std::move(fd));
    const auto check = [cancelled] {
      return cancelled != nullptr && *cancelled ? absl::CancelledError("cancelled")
                                                : absl::OkStatus();
    };
    // The keeper has the timeout for its turn, for its server's start and for the answer.
    keeper.socket().set_patience(
        {.check = check, .limit = 3 * absl::Milliseconds(plan_.timeout_ms()) + absl::Seconds(5)});
    PERCH_RETURN_IF_ERROR(keeper.Read().status());
    return keeper;
  }

  // An open connection keeps it from exiting between calls.
  void HoldKeeper() {
    const std::lock_guard lock(mutex_);
    if (hold_ && hold_->socket().IsQuiet()) return;
    absl::StatusOr<LineSocket> keeper = Connect(nullptr);
    if (keeper.ok()) hold_ = *std::move(keeper);
  }

  const gateway::v1::Source& plan_;
  std::mutex mutex_;
  std::optional<LineSocket> hold_;
};

}  // namespace

std::unique_ptr<SourceClient> MakeKeptSource(const gateway::v1::Source& plan) {
  return std::make_unique<KeptSource>(plan);
}

}  // namespace perch
