#include "routing/gateway/relay.h"

#include "absl/strings/str_cat.h"

namespace perch {
namespace {

// Reads a model's reply as it passes, and counts it once.
class Meter {
 public:
  Meter(const ModelCall& call, size_t request_bytes)
      : call_(call),
        request_bytes_(request_bytes),
        entry_(*call.log.With([](ReplyLog::Calls& calls) { return &calls.Open(); })) {
    call.books.Update([request_bytes](v1::Traffic& traffic) {
      traffic.set_calls(traffic.calls() + 1);
      traffic.set_bytes_after(traffic.bytes_after() + request_bytes);
    });
  }
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { Close(/*whole=*/false); }

  absl::Status Begin(const HttpHead& response) {
    if (response.status / 100 != 2) return absl::OkStatus();
    streamed_ = IsEventStream(response);
    call_.log.With([this](ReplyLog::Calls&) { entry_.reader.emplace(call_.api, streamed_); });
    decoder_ = BodyDecoder::For(response.Get("content-encoding"));
    if (decoder_) return absl::OkStatus();
    return absl::UnavailableError("the provider replied in an encoding that was not asked for");
  }

  absl::Status Read(absl::string_view bytes, bool last) {
    bool ended = true;
    if (decoder_) {
      std::string decoded;
      PERCH_RETURN_IF_ERROR(decoder_->Decode(bytes, kMaxBodyBytes - decoded_bytes_, decoded));
      decoded_bytes_ += decoded.size();
      call_.log.With([&](ReplyLog::Calls&) {
        entry_.reader->Feed(decoded);
        if (last) entry_.reader->Finish();
        ended = entry_.reader->reply().ended || !streamed_;
        // Before the client sees the end, and sends its next request.
        if (ended && entry_.reader->reply().tokens_are_final) Count();
      });
    }
    if (!last) return absl::OkStatus();
    if (!ended) return absl::UnavailableError("the reply ended early");
    Close(/*whole=*/true);
    return absl::OkStatus();
  }

  // Call it before the client can notice.
  void Fail() {
    call_.log.With([this](ReplyLog::Calls&) { entry_.failed = true; });
    Close(/*whole=*/false);
  }

 private:
  void Count() {
    if (std::exchange(counted_, true)) return;
    call_.books.AddUsage(call_.model, entry_.reader->reply(), request_bytes_);
  }

  void Close(bool whole) {
    if (std::exchange(closed_, true)) return;
    call_.log.With([&](ReplyLog::Calls& calls) {
      if (entry_.reader) Count();
      entry_.whole = whole;
      calls.Close();
    });
  }

  const ModelCall& call_;
  const size_t request_bytes_;
  ReplyLog::Call& entry_;
  std::unique_ptr<BodyDecoder> decoder_;
  size_t decoded_bytes_ = 0;
  bool streamed_ = false;
  bool counted_ = false;
  bool closed_ = false;
};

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
    if (status.ok() && meter) status = meter->Read(piece, server.received());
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

bool IsEventStream(const HttpHead& response) {
  // ChatGPT's server names no type for its streams.
  const absl::string_view type = response.Get("content-type");
  return absl::StartsWithIgnoreCase(type, "text/event-stream") ||
         (type.empty() && !response.length);
}

absl::Status Relay(HttpStream& client, HttpClient& server, HttpHead head, absl::string_view body,
                   const std::optional<ModelCall>& call) {
  std::optional<Meter> meter;
  if (call) {
    meter.emplace(*call, body.size());
    head.Set("Accept-Encoding", "identity");
  }
  const std::string method = head.method;
  std::unique_ptr<HttpStream> stream;
  const absl::Status begun = [&] {
    PERCH_ASSIGN_OR_RETURN(stream, server.Send(std::move(head), body, {client.socket().fd()}));
    if (call && call->meanwhile) call->meanwhile();
    PERCH_ASSIGN_OR_RETURN(HttpHead response, stream->ReadResponse(method));
    if (meter) PERCH_RETURN_IF_ERROR(meter->Begin(response));
    response.RemoveHopByHop();
    // With its length stated, a stream that ends early would look whole.
    if (call && IsEventStream(response)) response.length.reset();
    client.BeginResponse(response);
    return absl::OkStatus();
  }();
  if (absl::IsCancelled(begun)) return begun;
  if (!begun.ok()) {
    if (meter) meter->Fail();
    // Never a 4xx, on which agents drop features or change the model.
    Refuse(client, 502, absl::StrCat(server.url().Authority(), ": ", begun.message()));
    return absl::UnavailableError(begun.message());
  }
  PERCH_RETURN_IF_ERROR(RelayBody(client, *stream, meter));
  server.Release(std::move(stream));
  return absl::OkStatus();
}

}  // namespace perch
