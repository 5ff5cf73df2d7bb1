// `caveman-proxy serve`.

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tests/fakes/proxy/originals.h"
#include "tests/fakes/proxy/persona.h"

namespace perch::fakes {
namespace {

constexpr std::array kAllowedHeaders = {
    "content-type",        "accept",         "accept-encoding",   "idempotency-key",
    "openai-organization", "openai-project", "anthropic-version", "anthropic-beta",
    "api-version",         "user-agent"};

// A variable beats the file.
std::string Setting(const Json& config, const char* key, const char* variable) {
  const std::string value = Variable(variable);
  return value.empty() ? Text(At(config, key)) : value;
}

bool IsPrivate(const std::string& directory) {
  struct stat status = {};
  return stat(directory.c_str(), &status) == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Removes "PREFIX/NAME" from the front of `path` and returns NAME, or else an empty string.
std::string TakeSegment(std::string& path, const std::string& prefix) {
  if (!path.starts_with(prefix + "/")) return "";
  path.erase(0, prefix.size() + 1);
  std::string name = path.substr(0, path.find('/'));
  path.erase(0, name.size());
  return name;
}

class Caveman final : public Persona {
 public:
  Caveman(Switches switches, Json config, uint16_t port)
      : switches_(std::move(switches)), config_(std::move(config)), port_(port) {
    mkdir(home_.c_str(), 0700);
    compresses_ = Setting(config_, "mode", "CAVEMAN_MODE") == "compress" && IsPrivate(home_) &&
                  !switches_.faults.contains(Fault::kWrongMode);
  }

  uint16_t Port() const override { return port_; }
  std::string Home() const override { return home_; }
  Json Config() const override { return config_; }

  void Listening() const override {
    std::error_code error;
    std::filesystem::create_directories(StateFile().parent_path(), error);
    std::ofstream(StateFile()) << Dump({{"schema", "caveman.proxy.run.v1"},
                                        {"pid", getpid()},
                                        {"port", port_},
                                        {"listen", absl::StrCat("127.0.0.1:", port_)},
                                        {"mode", compresses_ ? "compress" : "record"},
                                        {"owner", "start"},
                                        {"instance_token", absl::StrCat("fake", getpid())},
                                        {"version", "dev"},
                                        {"recovery_via_mcp", recovery_via_mcp_}});
  }

  void Stopping() const override { unlink(StateFile().c_str()); }

  std::variant<Forward, HttpResponse> Route(const HttpRequest& request) const override {
    std::string path = request.Path();
    const std::string query = request.target.substr(path.size());
    if (path == "/health/ready" || path == "/health/live") return Health();
    if (const std::string prefix = "/chatgpt"; path.starts_with(prefix + "/")) {
      Headers headers = request.headers;
      std::erase_if(headers, [](const auto& header) { return header.first.starts_with("x-cave"); });
      return Forward{switches_.chatgpt_url + request.target.substr(prefix.size()), headers,
                     MayCompress(request)};
    }
    TakeSegment(path, "/w");
    const std::string base = Upstream(path);
    if (request.method != "POST" || base.empty()) return Error(404, "no such route");
    if (!IsAllowed(SplitUrl(base).authority)) return Error(502, "upstream request failed");
    return Forward{base + path + query, AllowedHeaders(request.headers), MayCompress(request)};
  }

  HttpResponse Error(unsigned status, const std::string& message) const override {
    return JsonResponse(status,
                        Dump({{"error", {{"type", "cave_gateway_error"}, {"message", message}}}}));
  }

  std::string Serialise(const std::string& received, const Json& body,
                        bool changed) const override {
    return changed ? Dump(body) : received;
  }

  std::string Compress(const std::string& text) const override {
    const std::string hash = Sha256(text).substr(0, 32);
    if (!originals_.Keep(hash, text)) return text;
    return absl::StrCat(Elide(text, "elided (caveman)"), "\n<<ccr:ccr_", hash, ">>");
  }

  std::optional<std::string> Retrieve(const std::string& handle) const override {
    return originals_.Find(handle);
  }

  RetrievalTool Retrieval() const override { return {"caveman_retrieve", "recovery_handle"}; }

 private:
  std::filesystem::path StateFile() const { return absl::StrCat(home_, "/run/", port_, ".json"); }

  HttpResponse Health() const {
    const bool impostor = switches_.faults.contains(Fault::kWrongIdentity);
    return JsonResponse(200, Dump({{"ok", true},
                                   {"service", impostor ? "another-service" : "caveman-proxy"},
                                   {"schema", "caveman.proxy.health.v1"},
                                   {"billing", "byok"},
                                   {"adapters", 4}}));
  }

  // Empty if no route matches. Takes the part that names a provider off `path`.
  std::string Upstream(std::string& path) const {
    if (const std::string name = TakeSegment(path, "/compat"); !name.empty()) {
      return Text(At(config_, "compat", name, "base_url"));
    }
    const auto url = [this](const char* provider, const char* otherwise) {
      const std::string given = Text(At(config_, "providers", provider, "base_url"));
      return given.empty() ? otherwise : given;
    };
    if (path == "/v1/messages" || path == "/v1/messages/count_tokens") {
      return url("anthropic", "https://api.anthropic.com");
    }
    if (path == "/v1/responses" || path == "/v1/chat/completions" || path == "/v1/embeddings") {
      return url("openai", "https://api.openai.com");
    }
    return "";
  }

  static bool IsAllowed(const std::string& authority) {
    const std::string list = absl::StrCat(",", Variable("CAVE_SSRF_ALLOWLIST"), ",");
    const auto lists = [&list](const std::string& entry) {
      return absl::StrContains(list, absl::StrCat(",", entry, ","));
    };
    return lists(authority) || lists(authority.substr(0, authority.find(':')));
  }

  static Headers AllowedHeaders(const Headers& received) {
    Headers headers;
    const auto pass = [&](const char* name) {
      if (received.contains(name)) headers[name] = received.at(name);
    };
    for (const char* name : kAllowedHeaders) pass(name);
    pass(received.contains("x-api-key") ? "x-api-key" : "authorization");
    if (Variable("CAVE_PROPAGATE_TRACE_HEADERS_UPSTREAM") == "true") pass("traceparent");
    return headers;
  }

  bool MayCompress(const HttpRequest& request) const {
    if (!compresses_ || Header(request.headers, "x-cave-transforms") == "caveman.pass-through.v1") {
      return false;
    }
    return recovery_via_mcp_ ||
           (!Header(request.headers, "user-agent").starts_with("claude-cli/") &&
            At(ParseOrDiscard(request.body), "stream") != true);
  }

  const Switches switches_;
  const Json config_;
  const uint16_t port_;
  const std::string home_ = CavemanHome();
  const Originals originals_{home_ + "/originals"};
  const bool recovery_via_mcp_ = Variable("CAVEMAN_RECOVERY") == "mcp";
  bool compresses_ = false;
};

}  // namespace

std::string CavemanHome() {
  std::string home = Variable("CAVEMAN_HOME");
  if (!home.empty()) return home;
  return std::filesystem::path(Variable("HOME")) / ".caveman";
}

absl::StatusOr<std::unique_ptr<Persona>> NewCaveman(const Switches& switches) {
  const std::string path = Variable("CAVEMAN_CONFIG");
  Json config = access(path.c_str(), F_OK) == 0 ? ReadJsonOrDiscard(path) : Json::object();
  if (!config.is_object()) {
    return absl::InvalidArgumentError(path + ": the fake reads only YAML that is a JSON object");
  }
  std::string listen = Setting(config, "listen", "CAVEMAN_LISTEN");
  if (listen.empty()) listen = "127.0.0.1:8787";
  const std::string host = "127.0.0.1:";
  uint32_t port = 0;
  if (!listen.starts_with(host) || !absl::SimpleAtoi(listen.substr(host.size()), &port) ||
      port == 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError("listen must be 127.0.0.1:PORT, not " + Dump(listen));
  }
  return std::make_unique<Caveman>(switches, std::move(config), port);
}

}  // namespace perch::fakes
