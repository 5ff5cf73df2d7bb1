#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// HTTP requests with AWS Signature Version 4, by libcurl. That is loaded only by Create, since its
// thirty libraries would slow the start of every command. Safe to call from any thread.
class SignedHttp {
 public:
  struct Options {
    std::string region;
    std::string access_key;
    std::string secret_key;
    // The path of a PEM file. Empty for the system's authorities.
    std::string authority;
    // How long a request may go without moving a byte.
    absl::Duration patience;
  };
  struct Request {
    const char* method = "GET";
    // Curl 7.88 signs the query as it stands, so it must be encoded and sorted, with a "=" in each
    // parameter.
    std::string url;
    absl::string_view body;
    // Takes the body of a 200. Without it, that is in the reply.
    std::function<absl::Status(absl::string_view)> sink;
  };
  struct Reply {
    int status = 0;
    std::string etag;
    std::string body;
  };

  static absl::StatusOr<std::unique_ptr<SignedHttp>> Create(Options options);
  ~SignedHttp();

  // It follows no redirect. DEADLINE_EXCEEDED if patience ran out, CANCELLED after Interrupt, and
  // UNAVAILABLE for any other failure to get a reply. An error of the sink is in `sink_error` too.
  absl::StatusOr<Reply> Send(const Request& request, absl::Status& sink_error);
  void Interrupt() { is_interrupted_ = true; }

 private:
  class Connection;
  explicit SignedHttp(Options options);

  const Options options_;
  std::atomic<bool> is_interrupted_ = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace perch
