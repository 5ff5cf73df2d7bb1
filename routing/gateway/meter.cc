#include "routing/gateway/meter.h"

namespace perch {

bool MayBeStream(const HttpHead& response) {
  return !absl::StartsWithIgnoreCase(response.Get("content-type"), "application/json");
}

Meter::Meter(const ModelCall& call)
    : call_(call), entry_(*call.log.With([](ReplyLog::Calls& calls) { return &calls.Open(); })) {}

void Meter::OnSent(size_t bytes) {
  request_bytes_ = bytes;
  is_owed_ = true;
  call_.books.Update([this](v1::Traffic& traffic) {
    traffic.set_calls(traffic.calls() + 1);
    traffic.set_bytes_before(traffic.bytes_before() + call_.bytes_before);
    traffic.set_bytes_after(traffic.bytes_after() + request_bytes_);
  });
}

absl::Status Meter::OnHead(const HttpHead& response) {
  is_owed_ = response.status / 100 == 2;
  // The agent would follow it, with its key and past the gateway.
  if (response.status / 100 == 3) {
    return absl::UnavailableError("the provider answers with a redirect: set its final URL");
  }
  if (!is_owed_) return absl::OkStatus();
  call_.log.With(
      [&](ReplyLog::Calls&) { entry_.reader.emplace(call_.api, MayBeStream(response)); });
  decoder_ = BodyDecoder::For(response.Get("content-encoding"));
  if (decoder_) return absl::OkStatus();
  return absl::UnavailableError("the provider replied in an encoding that was not asked for");
}

absl::Status Meter::OnBody(absl::string_view bytes, bool last) {
  bool is_whole = true;
  if (decoder_) {
    std::string decoded;
    PERCH_RETURN_IF_ERROR(decoder_->Decode(bytes, kMaxBodyBytes - decoded_bytes_, decoded));
    decoded_bytes_ += decoded.size();
    call_.log.With([&](ReplyLog::Calls&) {
      ReplyReader& reader = *entry_.reader;
      reader.Feed(decoded);
      if (last) reader.Finish();
      is_whole = reader.reply().ended || !reader.streamed();
      // Before the client sees the end, and sends its next request.
      if (reader.reply().is_over) Count(reader.reply());
    });
  }
  if (!last) return absl::OkStatus();
  if (!is_whole) return absl::UnavailableError("the reply ended early");
  Close(/*whole=*/true);
  return absl::OkStatus();
}

void Meter::Fail() {
  call_.log.With([this](ReplyLog::Calls&) { entry_.failed = true; });
  Close(/*whole=*/false);
}

void Meter::Count(const ModelReply& reply) {
  if (std::exchange(is_owed_, false)) call_.books.AddUsage(call_.model, reply, request_bytes_);
}

void Meter::Close(bool whole) {
  if (std::exchange(closed_, true)) return;
  call_.log.With([&](ReplyLog::Calls& calls) {
    Count(entry_.reader ? entry_.reader->reply() : ModelReply());
    entry_.whole = whole;
    calls.Close();
  });
}

}  // namespace perch
