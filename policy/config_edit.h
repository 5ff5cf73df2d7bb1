// Changes single keys of config.toml, and leaves every other byte of it alone.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"

namespace perch {

using ConfigValue = std::variant<std::string, bool>;

// Values for keys of one table.
struct ConfigEdit {
  // As a person would write them: the table's header and a line for each key.
  std::string Lines() const;

  // Bare keys with dots between them, such as "paths.caveman".
  std::string table;
  std::vector<std::pair<std::string, ConfigValue>> values;
};

// Whether the TOML `text` has the key with this dotted name.
bool ConfigHasKey(absl::string_view text, const std::string& dotted_key);

// Whether two configs say the same, apart from the programs and digests under [paths].
bool SameButForPins(absl::string_view first, absl::string_view second);

// `text` with the values replaced or added, and the table too if it is missing. FAILED_PRECONDITION
// if the result would not parse to exactly that, as when a key has to go into an inline table.
absl::StatusOr<std::string> ApplyConfigEdit(absl::string_view text, const ConfigEdit& edit);

// Edits the file that `path` leads to, or creates it, and keeps its mode. It is replaced in one
// durable step, and only by a config that loads. Edits from several processes take turns.
absl::Status EditConfigFile(const std::string& path, const ConfigEdit& edit);

}  // namespace perch
