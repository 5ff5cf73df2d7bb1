#include <algorithm>
#include <mutex>
#include <vector>

#include "base/files.h"
#include "base/format_version.h"
#include "base/unix_socket.h"
#include "routing/knowledge/json_rpc.h"
#include "routing/knowledge/line_socket.h"
#include "routing/knowledge/source.h"
#include "routing/knowledge/source_keeper.h"

namespace perch {
namespace {

// A stdio server, through its keeper. A connection carries one request at a time, and closing it
// cancels that.
class KeptSource final : public SourceClient {
 public:
  explicit KeptSource(const gateway::v1::Source& plan) : plan_(plan) {}

  SourceAnswer Send(const SourceRequest& request) override {
    absl::StatusOr<LineSocket> keeper = TakeConnection();
    if (!keeper.ok()) return SourceAnswer::NotDone(WithContext("its keeper", keeper.status()));
    // The keeper has the timeout for its turn, its server's start, the answer and a ping.
    keeper->socket().set_patience(
        {.check = [&request] { return request.CheckCancelled(); },
         .limit = 4 * absl::Milliseconds(plan_.timeout_ms()) + absl::Seconds(5)});
    const absl::Status sent =
        keeper->Write(RpcRequest(request.is_write ? 1 : 0, request.method, request.parameters));
    absl::StatusOr<std::string> line = sent.ok() ? keeper->Read(MaxResponseBytes(plan_)) : sent;
    Keep(line.ok() ? std::move(keeper) : Connect());
    if (!sent.ok()) return SourceAnswer::NotDone(WithContext("its keeper", sent));
    if (absl::IsOutOfRange(line.status())) return SourceAnswer::Unknown(TooLarge(plan_));
    return line.ok() ? AnswerIn(*std::move(line)) : SourceAnswer::Unknown(line.status());
  }

  void Close() override {
    const std::lock_guard lock(mutex_);
    idle_.clear();
  }

 private:
  SourceAnswer AnswerIn(std::string line) const {
    const JsonDocument document(std::move(line));
    const JsonSpan response = document.root();
    const auto fault = [&response](const char* key) {
      const uint64_t code = std::max<uint64_t>(1, response["code"].Count());
      return absl::Status(static_cast<absl::StatusCode>(code), response[key].Text());
    };
    if (response["not_done"]) return SourceAnswer::NotDone(fault("not_done"));
    if (response["unknown"]) return SourceAnswer::Unknown(fault("unknown"));
    SourceAnswer answer = SourceAnswer::Of(response);
    if (answer.json.size() <= plan_.max_result_bytes()) return answer;
    return SourceAnswer::Unknown(TooLarge(plan_));
  }

  absl::StatusOr<LineSocket> TakeConnection() {
    for (const std::lock_guard lock(mutex_); !idle_.empty();) {
      LineSocket keeper = std::move(idle_.back());
      idle_.pop_back();
      if (keeper.socket().IsQuiet()) return keeper;
    }
    return Connect();
  }

  // An open connection also keeps the keeper from exiting between calls.
  void Keep(absl::StatusOr<LineSocket> keeper) {
    if (!keeper.ok()) return;
    keeper->socket().set_patience({});
    const std::lock_guard lock(mutex_);
    idle_.push_back(*std::move(keeper));
  }

  absl::StatusOr<LineSocket> Connect() const {
    PERCH_ASSIGN_OR_RETURN(const UniqueFd directory, OpenDirectory(plan_.keeper_directory()));
    PERCH_ASSIGN_OR_RETURN(UniqueFd fd, ConnectAt(directory.get(), kSourceSocketName));
    LineSocket keeper(std::move(fd));
    keeper.socket().set_patience({.limit = absl::Milliseconds(plan_.timeout_ms())});
    PERCH_ASSIGN_OR_RETURN(const std::string version, keeper.Read());
    PERCH_RETURN_IF_ERROR(CheckVersion("the protocol", version, kSourceProtocolVersion));
    return keeper;
  }

  const gateway::v1::Source& plan_;
  std::mutex mutex_;
  std::vector<LineSocket> idle_;
};

}  // namespace

std::unique_ptr<SourceClient> MakeKeptSource(const gateway::v1::Source& plan) {
  return std::make_unique<KeptSource>(plan);
}

}  // namespace perch
