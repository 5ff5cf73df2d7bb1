#include "routing/gateway/relay.h"

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

// A failed write means that the client has gone.
absl::Status AsClientFault(const absl::Status& status) {
  return absl::IsUnavailable(status) ? absl::CancelledError(status.message()) : status;
}

absl::Status RelayBody(HttpStream& client, HttpStream& server, std::optional<Meter>& meter) {
  if (!server.has_input() && !server.received()) {
    PERCH_RETURN_IF_ERROR(AsClientFault(client.Continue("", /*last=*/false)));
  }
  std::string piece;
  do {
    piece.clear();
    absl::Status status = server.ReadSome(piece);
    if (status.ok() && meter) status = meter->OnBody(piece, server.received());
    if (absl::IsCancelled(status)) return status;
    if (!status.ok() && meter) meter->Fail();
    PERCH_RETURN_IF_ERROR(AsClientFault(client.Continue(piece, status.ok() && server.received())));
    if (!status.ok()) return absl::UnavailableError(status.message());
  } while (!server.received());
  return absl::OkStatus();
}

}  // namespace

void Refuse(HttpStream& client, int status, absl::string_view message) {
  const HttpHead head{.status = status, .fields = {{"Content-Type", "application/json"}}};
  const std::string body =
      absl::StrCat(R"({"type":"error","error":{"type":"perch_gateway_error","message":)",
                   JsonQuote(absl::StrCat("perch-gateway: ", message)), "}}");
  client.SendResponse(head, body).IgnoreError();
}

absl::Status DecodeBody(HttpHead& head, std::string& body) {
  if (!head.Has("content-encoding")) return absl::OkStatus();
  const std::unique_ptr<BodyDecoder> decoder = BodyDecoder::For(head.Get("content-encoding"));
  if (!decoder) return absl::UnimplementedError("the body's encoding is unknown");
  std::string decoded;
  PERCH_RETURN_IF_ERROR(decoder->Decode(body, kMaxBodyBytes, decoded));
  body = std::move(decoded);
  head.Remove("content-encoding");
  return absl::OkStatus();
}

absl::Status Relay(HttpStream& client, HttpClient& server, HttpHead head, absl::string_view body,
                   const std::optional<ModelCall>& call) {
  std::optional<Meter> meter;
  if (call) {
    meter.emplace(*call);
    head.Set("Accept-Encoding", "identity");
  }
  const std::string method = head.method;
  std::unique_ptr<HttpStream> stream;
  HttpHead response;
  std::optional<std::string> masked_error;
  absl::Status begun = [&] {
    PERCH_ASSIGN_OR_RETURN(
        stream,
        server.Send(std::move(head), body, {client.socket().fd(), call ? call->check : nullptr}));
    if (meter) meter->OnSent(body.size());
    if (call && call->meanwhile) call->meanwhile();
    PERCH_ASSIGN_OR_RETURN(response, stream->ReadResponse(method));
    response.RemoveHopByHop();
    if (!call) return absl::OkStatus();
    PERCH_RETURN_IF_ERROR(meter->OnHead(response));
    // With its length stated, a stream that ends early would look whole.
    if (MayBeStream(response)) response.length.reset();
    if (response.status < 400 || call->secrets == nullptr) return absl::OkStatus();
    // Some servers quote the key that they reject.
    PERCH_ASSIGN_OR_RETURN(std::string error, stream->ReadBody(kMaxBodyBytes));
    DecodeBody(response, error).IgnoreError();
    masked_error = call->secrets->Mask(error);
    return meter->OnBody("", /*last=*/true);
  }();
  if (absl::IsCancelled(begun)) return begun;
  if (!begun.ok()) {
    if (meter) meter->Fail();
    // Never a 4xx, on which agents drop features or change the model.
    Refuse(client, 502, absl::StrCat(server.url().Authority(), ": ", begun.message()));
    return absl::UnavailableError(begun.message());
  }
  if (masked_error) {
    PERCH_RETURN_IF_ERROR(AsClientFault(client.SendResponse(response, *masked_error)));
  } else {
    client.BeginResponse(response);
    PERCH_RETURN_IF_ERROR(RelayBody(client, *stream, meter));
  }
  server.Release(std::move(stream));
  return absl::OkStatus();
}

}  // namespace perch
