#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "routing/http/stream.h"
#include "routing/http/url.h"

namespace perch {

// Requests to one server, over connections that are kept for the next. It follows no redirect and
// sends nothing twice. Safe to call from any thread.
class HttpClient {
 public:
  // A connection is used again only within `max_idle`, which must be less than the server allows.
  HttpClient(Url url, std::optional<Url> forward_proxy, absl::Duration max_idle)
      : url_(std::move(url)), forward_proxy_(std::move(forward_proxy)), max_idle_(max_idle) {}

  const Url& url() const { return url_; }

  // `head.target` is the whole path on the server. The caller reads the response from the stream.
  absl::StatusOr<std::unique_ptr<HttpStream>> Send(HttpHead head, absl::string_view body,
                                                   const Patience& patience);
  // Takes the stream back, once its response's head has been read without an error.
  void Release(std::unique_ptr<HttpStream> stream);

  struct Answer {
    int status = 0;
    std::string body;
  };
  // A whole exchange: a GET, or a POST if there is `json`. `timeout` is for each wait.
  absl::StatusOr<Answer> Fetch(const std::string& target, absl::Duration timeout,
                               absl::string_view json = {});

 private:
  struct Idle {
    std::unique_ptr<HttpStream> stream;
    absl::Time since;
  };

  std::unique_ptr<HttpStream> TakeIdle();
  absl::StatusOr<std::unique_ptr<HttpStream>> Connect(const Patience& patience) const;
  void AuthoriseAtProxy(HttpHead& head) const;

  const Url url_;
  const std::optional<Url> forward_proxy_;
  const absl::Duration max_idle_;
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace perch
