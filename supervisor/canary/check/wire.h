// Both ends of model traffic: requests that the check makes itself, and the scripted provider.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/process.h"
#include "base/status.h"
#include "perch/v1/check.pb.h"
#include "routing/http/head.h"
#include "routing/wire/model_api.h"

namespace perch {

// A check's config has it in `paths.exact_tools`.
inline constexpr char kExactToolName[] = "perch_check_exact";

// A dull log, of the kind that proxies shorten most. Every line has `word`.
std::string DullLog(absl::string_view word);

// A streamed request that ends in `text`, as a tool's result or as the prompt.
struct Probe {
  ModelApi api = ModelApi::kMessages;
  // Unspecified for an ordinary result.
  v1::ProtectedContent content = v1::PROTECTED_CONTENT_UNSPECIFIED;
  std::string text;
  // A word that only this probe has, if it is one of ProtectedProbes.
  std::string word;
};

// One for each kind of protected content in a body, on Messages and on Responses.
std::vector<Probe> ProtectedProbes();
// "messages" or "responses".
std::string NameOf(ModelApi api);

// POSTs JSON and returns the body of the answer. Any status but 200 is an error.
absl::StatusOr<std::string> PostJson(const std::string& url, std::vector<HttpField> fields,
                                     absl::string_view json, absl::Duration patience);

// A request for a model that the scripted provider received.
struct ProviderRequest {
  // Whether one string of its body has all of `text`.
  bool Carries(absl::string_view text) const;

  std::string body;
  bool right_key = false;
};

// perch-fake-provider, with a made-up key. It is killed with this object.
class ScriptedProvider {
 public:
  ScriptedProvider();
  ScriptedProvider(const ScriptedProvider&) = delete;
  ScriptedProvider& operator=(const ScriptedProvider&) = delete;
  ~ScriptedProvider();

  // `program` has no arguments yet, and its directory gets the files. A conversation with N results
  // of tools gets reply N of the JSON list `replies`.
  absl::Status Start(Program program, absl::string_view replies);

  const std::string& url() const { return url_; }
  const std::string& key() const { return key_; }

  // Those since the last call.
  absl::StatusOr<std::vector<ProviderRequest>> NewRequests();

  struct Arrival {
    // What stood in the place of the probe's text.
    std::string text;
    bool right_key = false;
  };
  // Sends `probe` to `api_url`, which stands for "/v1" and must lead here. It is an error if
  // nothing arrives.
  absl::StatusOr<Arrival> Send(const Probe& probe, const std::string& api_url,
                               absl::Duration patience);

 private:
  const std::string key_;
  pid_t pid_ = 0;
  std::string url_;
  std::string log_;
  uint64_t log_offset_ = 0;
};

}  // namespace perch
