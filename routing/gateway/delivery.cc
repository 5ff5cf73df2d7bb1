#include "routing/gateway/delivery.h"

#include "absl/strings/str_cat.h"
#include "routing/gateway/relay.h"
#include "routing/gateway/reply_check.h"

namespace perch {
namespace {

class Courier {
 public:
  Courier(Exchange& exchange, absl::Duration hang_timeout, HttpStream& agent)
      : exchange_(exchange), hang_timeout_(hang_timeout), agent_(agent) {}

  Delivery Run(HttpClient& proxy, const std::string& target) {
    const absl::Status status = Carry(proxy, target);
    // If the provider's reply broke off, so must the proxy's.
    const bool is_proxys_fault =
        absl::IsDeadlineExceeded(status) || (!absl::IsCancelled(status) && !ProviderBrokeOff());
    if (is_proxys_fault) delivery_.fault = status;
    return std::move(delivery_);
  }

 private:
  absl::Status Carry(HttpClient& proxy, const std::string& target) {
    HttpHead head = exchange_.head.shielded();
    head.target = target;
    head.Set("Accept-Encoding", "identity");
    PERCH_ASSIGN_OR_RETURN(std::unique_ptr<HttpStream> stream,
                           proxy.Send(std::move(head), exchange_.content.shielded().body(),
                                      {agent_.socket().fd(), [this] { return CheckForHang(); }}));
    PERCH_ASSIGN_OR_RETURN(HttpHead response, stream->ReadResponse("POST"));
    if (response.status / 100 == 3 || (response.status >= 400 && !ProviderFailed())) {
      return absl::UnavailableError(absl::StrCat("it answered with its own ", response.status));
    }
    PERCH_RETURN_IF_ERROR(Begin(response, /*body_is_here=*/stream->has_input()));
    std::string piece;
    do {
      piece.clear();
      // Its pings are no sign that it works.
      PERCH_RETURN_IF_ERROR(CheckForHang());
      PERCH_RETURN_IF_ERROR(stream->ReadSome(piece));
      PERCH_RETURN_IF_ERROR(Take(piece, stream->received()));
    } while (!stream->received());
    proxy.Release(std::move(stream));
    return absl::OkStatus();
  }

  // The agent gets the body decoded, so that it can be released event by event.
  absl::Status Begin(HttpHead& response, bool body_is_here) {
    decoder_ = BodyDecoder::For(response.Get("content-encoding"));
    if (!decoder_)
      return absl::UnavailableError("it replied in an encoding that was not asked for");
    const bool may_stream = MayBeStream(response);
    if (response.status / 100 == 2) reader_.emplace(exchange_.content.shielded().api(), may_stream);
    if (may_stream || response.Has("content-encoding")) response.length.reset();
    response.Remove("content-encoding");
    response.RemoveHopByHop();
    agent_.BeginResponse(response);
    return may_stream && !body_is_here ? Release(0, /*last=*/false) : absl::OkStatus();
  }

  absl::Status Take(absl::string_view bytes, bool last) {
    const size_t before = held_.size();
    PERCH_RETURN_IF_ERROR(decoder_->Decode(bytes, kMaxBodyBytes - released_bytes_, held_));
    if (!reader_) return Release(held_.size(), last);
    reader_->Feed(absl::string_view(held_).substr(before));
    if (last) return Conclude();
    const size_t whole_events = held_.size() - reader_->pending_bytes();
    return whole_events > 0 && Follows() ? Release(whole_events, /*last=*/false) : absl::OkStatus();
  }

  absl::Status Conclude() {
    reader_->Finish();
    const ModelReply& reply = reader_->reply();
    const bool is_whole = reply.ended || !reader_->streamed();
    if (reply.is_error) {
      if (!ProviderFailed()) return absl::UnavailableError("it replied with an error of its own");
      // Only an error that comes with nothing of the proxy's own making is passed on.
      return reply.parts.empty() || Follows() ? Release(held_.size(), !ProviderBrokeOff())
                                              : absl::OkStatus();
    }
    if (ProviderBrokeOff()) return Follows() ? Release(held_.size(), false) : absl::OkStatus();
    // The start of a reply is no forgery, but nothing at all in place of a whole one is.
    const bool had_whole_reply = exchange_.log.With([](const ReplyLog::Calls& calls) {
      return calls.LatestReply() != nullptr && calls.LatestReply()->ended;
    });
    if (!is_whole && Follows() && (!reply.parts.empty() || !had_whole_reply)) {
      return absl::UnavailableError("it ended the reply early");
    }
    exchange_.log.With([&](const ReplyLog::Calls& calls) {
      std::vector<const ModelReply*> upstream;
      for (const ReplyLog::Call& call : calls.all) {
        if (call.reader && (call.whole || call.reader->reply().ended)) {
          upstream.push_back(&call.reader->reply());
        }
      }
      if (std::optional<std::string> summary = FindReplyChange(reply, upstream)) {
        delivery_.change = {*std::move(summary),
                            upstream.empty() ? "" : DescribeReply(*upstream.back()),
                            DescribeReply(reply), is_whole};
      }
    });
    return delivery_.change ? absl::OkStatus() : Release(held_.size(), is_whole);
  }

  bool Follows() {
    return exchange_.log.With([this](const ReplyLog::Calls& calls) {
      return follower_.Follows(reader_->reply(), calls.LatestReply());
    });
  }

  absl::Status Release(size_t bytes, bool last) {
    const absl::Time start = SteadyNow();
    const absl::Status sent = agent_.Continue(absl::string_view(held_).substr(0, bytes), last);
    agents_time_ += SteadyNow() - start;
    held_.erase(0, bytes);
    released_bytes_ += bytes;
    return sent.ok() ? sent : absl::CancelledError(sent.message());
  }

  // The provider did not finish its last response.
  bool ProviderBrokeOff() {
    return exchange_.log.With(
        [](const ReplyLog::Calls& calls) { return !calls.all.empty() && calls.all.back().failed; });
  }

  // It did that, refused the last call, or gave nothing that a proxy could make sense of.
  bool ProviderFailed() {
    return exchange_.log.With([](const ReplyLog::Calls& calls) {
      if (calls.all.empty()) return false;
      const ReplyLog::Call& last = calls.all.back();
      return last.failed || !last.reader || last.reader->reply().is_error ||
             (last.whole && last.reader->reply().parts.empty());
    });
  }

  absl::Status CheckForHang() {
    const bool hangs = exchange_.log.With([this](const ReplyLog::Calls& calls) {
      return calls.open == 0 && SteadyNow() - calls.changed - agents_time_ > hang_timeout_;
    });
    return hangs ? absl::DeadlineExceededError("it hangs") : absl::OkStatus();
  }

  Exchange& exchange_;
  const absl::Duration hang_timeout_;
  HttpStream& agent_;
  Delivery delivery_;
  // Spent waiting for the agent to read.
  absl::Duration agents_time_;
  std::unique_ptr<BodyDecoder> decoder_;
  // Absent for an error status, which has no content to check.
  std::optional<ReplyReader> reader_;
  ReplyFollower follower_;
  std::string held_;
  size_t released_bytes_ = 0;
};

}  // namespace

Delivery Deliver(Exchange& exchange, HttpClient& proxy, const std::string& target,
                 absl::Duration hang_timeout, HttpStream& agent) {
  return Courier(exchange, hang_timeout, agent).Run(proxy, target);
}

}  // namespace perch
