// The programs that config.toml pins, and how each compares with its pin. None of them is run.
#pragma once

#include <array>
#include <string>

#include "policy/config.h"
#include "policy/home.h"

namespace perch {

// Where the config keeps one program's pin.
struct PinSlot {
  std::string binary_key() const { return std::string(key_prefix) + "binary"; }
  std::string digest_key() const { return std::string(key_prefix) + "sha256"; }

  // What `perch pin` calls it.
  const char* name;
  const char* table;
  const char* key_prefix;
  const Pin& (*in)(const PathsConfig& paths);
};

inline constexpr std::array<PinSlot, 3> kPinSlots = {{
    {"caveman", "paths.caveman", "",
     [](const PathsConfig& paths) -> const Pin& { return paths.caveman.program; }},
    {"caveman-mcp", "paths.caveman", "mcp_",
     [](const PathsConfig& paths) -> const Pin& { return paths.caveman_mcp; }},
    {"headroom", "paths.headroom", "",
     [](const PathsConfig& paths) -> const Pin& { return paths.headroom.program; }},
}};

// "configured", "built in" or "none".
std::string SourceOfPin(const PinSlot& slot, const Config& config);

struct PinCheck {
  bool is_configured() const { return !pin.binary.empty(); }
  bool matches() const { return !found.empty() && found == pin.sha256; }
  bool is_fault() const { return is_configured() && !matches(); }

  std::string name;
  Pin pin;
  std::string source;
  // The program's digest, or why it has none. Both are empty unless it is configured.
  std::string found;
  std::string error;
};

PinCheck CheckPin(const PinSlot& slot, const Config& config, const Home& home);

}  // namespace perch
