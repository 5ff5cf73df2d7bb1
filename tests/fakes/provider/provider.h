#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tests/fakes/provider/prefix_cache.h"
#include "tests/fakes/provider/script.h"
#include "tests/fakes/wire/http.h"

namespace perch::fakes {

// Answers model requests from a script. Safe to call from any thread.
class Provider {
 public:
  struct Options {
    // If not empty, a request with any other key gets 401.
    std::string key;
    // If not empty, each request is appended here before it is answered.
    std::string log_path;
    // A request takes the reply whose number is that of its tool results.
    bool by_turn = false;
    // Usage comes from a PrefixCache, and not from the script.
    bool bills_by_prefix = false;
  };

  // `replies` must not be empty. The last one repeats.
  Provider(std::vector<Reply> replies, Options options)
      : replies_(std::move(replies)), options_(std::move(options)) {}

  HttpResponse Handle(const HttpRequest& request);

 private:
  HttpResponse Route(const HttpRequest& request);
  Reply ReplyTo(const Api& api, const Json& body);

  const std::vector<Reply> replies_;
  const Options options_;
  std::atomic<size_t> replies_taken_ = 0;
  std::atomic<size_t> answers_ = 0;
  PrefixCache cache_;
};

}  // namespace perch::fakes
