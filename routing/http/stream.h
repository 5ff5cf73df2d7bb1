#pragma once

#include <memory>
#include <string>

#include "routing/http/head.h"
#include "routing/http/socket.h"

namespace perch {

// HTTP/1.1 over one connection, from either end. It adds and removes the framing, so the heads that
// it is given must have no hop-by-hop fields. After an error, close it.
class HttpStream {
 public:
  explicit HttpStream(Socket socket);
  ~HttpStream();

  Socket& socket() { return socket_; }

  absl::StatusOr<HttpHead> ReadRequest();
  // `method` is the request's. Interim responses are skipped.
  absl::StatusOr<HttpHead> ReadResponse(absl::string_view method);
  // Appends the next bytes of the body to `body`, as soon as there are any.
  absl::Status ReadSome(std::string& body);
  // The rest of the body. OUT_OF_RANGE as soon as it is known to have more than `max_bytes`.
  absl::StatusOr<std::string> ReadBody(size_t max_bytes);
  // The body has been read to its end.
  bool received() const;
  // Bytes have arrived that have not been read.
  bool has_input() const { return begin_ < end_; }
  // The last exchange is over, and another may follow.
  bool reusable() const;

  absl::Status SendRequest(const HttpHead& head, absl::string_view body);
  absl::Status SendResponse(HttpHead head, absl::string_view body);

  // A response in pieces. The head goes out with the first call of Continue. One that never gets a
  // `last` piece is cut off when the connection closes, in a way that the client can tell.
  void BeginResponse(const HttpHead& head);
  absl::Status Continue(absl::string_view piece, bool last);

 private:
  class Parser;

  absl::StatusOr<HttpHead> ReadHead();
  // Parses what has arrived, or else waits for more.
  absl::Status Step();

  Socket socket_;
  std::unique_ptr<Parser> parser_;
  std::string input_;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool owes_continue_ = false;
  bool head_request_ = false;
  bool responding_ = false;
  enum class Framing { kLength, kChunks, kClose } framing_ = Framing::kLength;
  std::string unsent_head_;
};

}  // namespace perch
