// What differs between Caveman and Headroom.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "tests/fakes/json.h"
#include "tests/fakes/proxy/faults.h"
#include "tests/fakes/wire/http.h"

namespace perch::fakes {

// The switches that come before the real program's arguments.
struct Switches {
  Faults faults;
  uint64_t at = 1;
  std::string record_path;
  std::string chatgpt_url;
};

// Appends `entry` to the record, if there is one. Exits if it cannot.
void Record(const Switches& switches, const Json& entry);

// Where a request goes, and with which headers.
struct Forward {
  std::string url;
  Headers headers;
  bool may_compress = false;
};

struct RetrievalTool {
  const char* name;
  const char* argument;
};

// The const methods are safe to call from any thread.
class Persona {
 public:
  virtual ~Persona() = default;

  virtual uint16_t Port() const = 0;
  // The directory that holds its files, and the settings it read.
  virtual std::string Home() const = 0;
  virtual Json Config() const = 0;

  virtual void Listening() const {}
  virtual void Stopping() const {}

  // A response is the proxy's own answer.
  virtual std::variant<Forward, HttpResponse> Route(const HttpRequest& request) const = 0;
  virtual HttpResponse Error(unsigned status, const std::string& message) const = 0;
  virtual std::string Serialise(const std::string& received, const Json& body,
                                bool changed) const = 0;

  // Keeps the original and returns a shorter text that names it.
  virtual std::string Compress(const std::string& text) const = 0;
  virtual std::optional<std::string> Retrieve(const std::string& handle) const = 0;
  virtual RetrievalTool Retrieval() const = 0;
};

// Reads its settings from the environment and the file that this names.
absl::StatusOr<std::unique_ptr<Persona>> NewCaveman(const Switches& switches);
std::string CavemanHome();
// Serves caveman-mcp's tools until stdin ends.
void ServeCavemanMcp();

inline constexpr const char* kHeadroomVersion = "0.42.0";

struct HeadroomFlags {
  uint16_t port = 8787;
  std::string mode = "cache";
  std::string anthropic_url;
  std::string openai_url;
  bool no_optimize = false;
  // These only show in /health.
  bool no_cache = false;
  bool no_rate_limit = false;
  bool disable_kompress = false;
};

std::unique_ptr<Persona> NewHeadroom(const Switches& switches, HeadroomFlags flags);

}  // namespace perch::fakes
