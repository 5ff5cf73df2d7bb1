#pragma once

#include <functional>
#include <memory>
#include <string>

#include "routing/gateway/books.h"
#include "routing/gateway/reply_log.h"
#include "routing/gateway/secrets.h"
#include "routing/http/decoder.h"
#include "routing/http/head.h"

namespace perch {

// Of a request, decoded, and of a reply. Both proxies and both providers take less.
inline constexpr size_t kMaxBodyBytes = 64 << 20;

// Whether the response says that it is anything but one JSON object. Its first byte decides.
bool MayBeStream(const HttpHead& response);

// A request whose reply the provider bills.
struct ModelCall {
  ModelApi api;
  std::string model;
  // The size of the agent's request, unless an earlier call has been made for that.
  size_t bytes_before = 0;
  Books& books;
  ReplyLog& log;
  // Set if the client is a proxy, which must not see them in the provider's errors.
  const Secrets* secrets = nullptr;
  // Work that need not delay the request, to be done once it has been sent.
  std::function<void()> meanwhile;
  // Asked while the provider is silent. CANCELLED gives the call up.
  std::function<absl::Status()> check;
};

// Reads a model's reply as it passes, and enters the call in the books once, however it ends.
class Meter {
 public:
  explicit Meter(const ModelCall& call);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() { Close(/*whole=*/false); }

  // From here on the provider may bill it, unless it answers with an error.
  void OnSent(size_t bytes);
  absl::Status OnHead(const HttpHead& response);
  // Fails if the body cannot be read, or is a stream that ends without its last event.
  absl::Status OnBody(absl::string_view bytes, bool last);
  // The provider or the network has failed. Call it before the client can notice.
  void Fail();

 private:
  void Count(const ModelReply& reply);
  void Close(bool whole);

  const ModelCall& call_;
  ReplyLog::Call& entry_;
  size_t request_bytes_ = 0;
  std::unique_ptr<BodyDecoder> decoder_;
  size_t decoded_bytes_ = 0;
  bool is_owed_ = false;
  bool closed_ = false;
};

}  // namespace perch
