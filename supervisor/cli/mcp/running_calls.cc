#include "supervisor/cli/mcp/running_calls.h"

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

constexpr size_t kMaxCalls = 128;

}  // namespace

RunningCalls::~RunningCalls() {
  for (Call& call : calls_) {
    if (call.waits) call.client.Cancel();
  }
}

absl::Status RunningCalls::Start(std::string id, const Tool& tool, ToolArguments arguments,
                                 Reply reply) {
  calls_.remove_if([](const Call& call) { return call.done.load(); });
  if (calls_.size() >= kMaxCalls) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxCalls, " calls are under way; try again when one has ended"));
  }
  Call& call = calls_.emplace_back(std::move(id), tool.waits, prototype_);
  try {
    call.thread = std::jthread([this, &call, &tool, arguments = std::move(arguments),
                                reply = std::move(reply)] {
      PurposeGuard guard(caller_, call.client, tenant_);
      const absl::StatusOr<std::string> result = tool.run({arguments, call.client, tenant_, guard});
      if (!call.cancelled) reply(result);
      call.done = true;
    });
  } catch (const std::system_error& error) {
    calls_.pop_back();
    return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what()));
  }
  return absl::OkStatus();
}

void RunningCalls::Cancel(const std::string& id) {
  for (Call& call : calls_) {
    if (call.id != id) continue;
    call.cancelled = true;
    call.client.Cancel();
  }
}

}  // namespace perch
