#include "supervisor/dashboard/api_bridge.h"

#include <google/protobuf/util/json_util.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "base/proto_json.h"
#include "base/text.h"
#include "policy/roles.h"
#include "routing/wire/json.h"
#include "supervisor/access/caller.h"

namespace perch {
namespace {

using google::protobuf::Message;

constexpr int kMaxResponseBytes = 64 << 20;
constexpr std::chrono::milliseconds kHangUpCheck(250);

int HttpStatusOf(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kAlreadyExists:
      return 409;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kResourceExhausted:
      return 503;
    default:
      return 500;
  }
}

std::string ErrorJson(const absl::Status& error) {
  return absl::Substitute("{\"error\":{\"code\":\"$0\",\"message\":$1}}\n",
                          absl::StatusCodeToString(error.code()),
                          JsonQuote(ToValidUtf8(error.message())));
}

std::unique_ptr<Message> NewMessage(const google::protobuf::Descriptor* type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

// One call with one request, which is cancelled if the page hangs up.
class BridgedCall {
 public:
  BridgedCall(const std::shared_ptr<grpc::Channel>& channel, absl::string_view method,
              const std::string& token_id, const Message& request, const Socket& page)
      : page_(page) {
    if (!token_id.empty()) context_.AddMetadata(kActAsKey, token_id);
    call_ = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(
        &context_, absl::StrCat("/", method), &queue_);
    call_->StartCall(this);
    if (!Await()) return;
    call_->WriteLast(request, {}, this);
    Await();
  }

  bool Read(Message& response) {
    call_->Read(&response, this);
    return Await();
  }

  void Cancel() { context_.TryCancel(); }

  // Call it once Read has returned false.
  absl::Status Finish() {
    grpc::Status status;
    call_->Finish(&status, this);
    Await();
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kHangUpCheck) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (!page_.IsQuiet()) Cancel();
    }
    return ok;
  }

  const Socket& page_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> call_;
};

}  // namespace

ApiBridge::ApiBridge(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  channel_ = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

void ApiBridge::Call(absl::string_view name, const std::string& json, HttpHead head,
                     HttpStream& page,
                     absl::FunctionRef<absl::StatusOr<std::string>()> find_maker) const {
  if (const CallRule* rule = FindCallRule(name); rule == nullptr || !rule->on_page) {
    return SendError(absl::PermissionDeniedError("the dashboard has no such call"), std::move(head),
                     page);
  }
  const google::protobuf::MethodDescriptor* method =
      google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrReplaceAll(name, {{"/", "."}}));
  PERCH_CHECK(method != nullptr);
  const std::unique_ptr<Message> request = NewMessage(method->input_type());
  if (const auto parsed = google::protobuf::util::JsonStringToMessage(json, request.get());
      !parsed.ok()) {
    return SendError(absl::InvalidArgumentError(OneLine(parsed.ToString(), 300)), std::move(head),
                     page);
  }
  const absl::StatusOr<std::string> maker = find_maker();
  if (!maker.ok()) return SendError(maker.status(), std::move(head), page);
  head.status = 200;
  head.Set("Content-Type",
           method->server_streaming() ? "application/x-ndjson" : "application/json");
  BridgedCall call(channel_, name, *maker, *request, page.socket());
  const std::unique_ptr<Message> response = NewMessage(method->output_type());
  bool has_begun = false;
  absl::Status sent;
  absl::Status access;
  while (call.Read(*response)) {
    if (method->server_streaming()) access.Update(find_maker().status());
    if (!access.ok()) {
      call.Cancel();
      continue;
    }
    if (!std::exchange(has_begun, true)) page.BeginResponse(head);
    const absl::StatusOr<std::string> line = ToJson(*response);
    if (sent.ok()) sent = line.ok() ? page.Continue(*line + "\n", /*last=*/false) : line.status();
    if (!sent.ok()) call.Cancel();
  }
  const absl::Status finished = call.Finish();
  const absl::Status& status = access.ok() ? finished : access;
  if (!has_begun && !status.ok()) return SendError(status, std::move(head), page);
  if (!has_begun) page.BeginResponse(head);
  if (sent.ok()) page.Continue(status.ok() ? "" : ErrorJson(status), /*last=*/true).IgnoreError();
}

void SendError(const absl::Status& error, HttpHead response, HttpStream& page) {
  response.status = HttpStatusOf(error);
  response.Set("Content-Type", "application/json");
  if (response.status == 401) response.Set("WWW-Authenticate", "Bearer");
  page.SendResponse(std::move(response), ErrorJson(error)).IgnoreError();
}

}  // namespace perch
