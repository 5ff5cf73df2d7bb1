// `headroom proxy`.

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tests/fakes/proxy/originals.h"
#include "tests/fakes/proxy/persona.h"

namespace perch::fakes {
namespace {

std::string Workspace() {
  std::string directory = Variable("HEADROOM_WORKSPACE_DIR");
  if (!directory.empty()) return directory;
  return std::filesystem::path(Variable("HOME")) / ".headroom";
}

std::string WithoutVersion(const std::string& url) {
  return std::string(absl::StripSuffix(absl::StripSuffix(url, "/"), "/v1"));
}

class Headroom final : public Persona {
 public:
  Headroom(Switches switches, HeadroomFlags flags)
      : switches_(std::move(switches)), flags_(std::move(flags)) {}

  uint16_t Port() const override { return flags_.port; }
  std::string Home() const override { return home_; }

  Json Config() const override {
    return {{"optimize", Optimizes()},
            {"mode", flags_.mode},
            {"cache", !flags_.no_cache},
            {"rate_limit", !flags_.no_rate_limit},
            {"disable_kompress", flags_.disable_kompress},
            {"anthropic_api_url", flags_.anthropic_url},
            {"openai_api_url", flags_.openai_url},
            {"pid", getpid()}};
  }

  std::variant<Forward, HttpResponse> Route(const HttpRequest& request) const override {
    const std::string path = request.Path();
    if (path == "/livez" || path == "/readyz" || path == "/health") return Health(path);
    if (path == "/v1/retrieve") return Original(Text(At(ParseOrDiscard(request.body), "hash")));
    if (path.starts_with("/v1/retrieve/")) return Original(path.substr(path.rfind('/') + 1));

    Forward forward{UpstreamUrl(request), request.headers,
                    Optimizes() && Header(request.headers, "x-headroom-bypass") != "true"};
    std::erase_if(forward.headers,
                  [](const auto& header) { return header.first.starts_with("x-headroom-"); });
    forward.headers.erase("x-codex-turn-metadata");
    forward.headers["accept-encoding"] = "gzip, deflate, zstd";
    return forward;
  }

  HttpResponse Error(unsigned status, const std::string& message) const override {
    return JsonResponse(status, Dump({{"type", "error"},
                                      {"error", {{"type", "api_error"}, {"message", message}}}}));
  }

  std::string Serialise(const std::string& /*received*/, const Json& body,
                        bool /*changed*/) const override {
    return Dump(body);
  }

  std::string Compress(const std::string& text) const override {
    const std::string hash = Sha256(text).substr(0, 24);
    if (!originals_.Keep(hash, text)) return text;
    return absl::StrCat(Elide(text, "omitted"), "\n[", std::ranges::count(text, '\n') + 1,
                        " lines compressed to 0. Retrieve more: hash=", hash, "]");
  }

  std::optional<std::string> Retrieve(const std::string& handle) const override {
    return originals_.Find(handle);
  }

  RetrievalTool Retrieval() const override { return {"headroom_retrieve", "hash"}; }

 private:
  bool Optimizes() const {
    return !flags_.no_optimize && !switches_.faults.contains(Fault::kWrongMode);
  }

  HttpResponse Health(const std::string& path) const {
    const bool impostor = switches_.faults.contains(Fault::kWrongIdentity);
    Json health = {{"service", impostor ? "another-service" : "headroom-proxy"},
                   {"status", "healthy"},
                   {"version", kHeadroomVersion}};
    if (path == "/livez") {
      health["alive"] = true;
    } else {
      health.update({{"ready", true}, {"checks", Json::object()}, {"rust_core", "loaded"}});
    }
    if (path == "/health") health["config"] = Config();
    return JsonResponse(200, Dump(health));
  }

  HttpResponse Original(const std::string& hash) const {
    const std::optional<std::string> original = Retrieve(hash);
    if (!original) return JsonResponse(404, Dump({{"detail", "Entry not found"}}));
    return JsonResponse(200, Dump({{"hash", hash}, {"original_content", *original}}));
  }

  std::string UpstreamUrl(const HttpRequest& request) const {
    const Headers& headers = request.headers;
    const std::string path = request.Path();
    if (headers.contains("chatgpt-account-id")) {
      return absl::StrCat(switches_.chatgpt_url, absl::StripPrefix(request.target, "/v1"));
    }
    const bool anthropic = path.starts_with("/v1/messages") ||
                           (ApiOfPath(path) == nullptr && headers.contains("anthropic-version"));
    std::string base = Header(headers, "x-headroom-base-url");
    if (base.empty()) base = anthropic ? flags_.anthropic_url : flags_.openai_url;
    return WithoutVersion(base) + request.target;
  }

  const Switches switches_;
  const HeadroomFlags flags_;
  const std::string home_ = Workspace();
  const Originals originals_{home_ + "/originals"};
};

}  // namespace

std::unique_ptr<Persona> NewHeadroom(const Switches& switches, HeadroomFlags flags) {
  return std::make_unique<Headroom>(switches, std::move(flags));
}

}  // namespace perch::fakes
