#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"

namespace perch {

// Reads one table of a TOML file. Asking for a key is what makes it known, so any key that no code
// reads is an error. Each reader leaves its target alone if the key is absent or wrong.
class ConfigTable {
 public:
  using Reader = std::function<void(ConfigTable&)>;

  // Runs `read` on the root table, and returns the first fault as "path:line: what is wrong".
  static absl::Status Read(absl::string_view text, const std::string& path, const Reader& read);

  // An absent table is read as an empty one.
  void Table(const std::string& key, const Reader& read);
  // For a table whose keys the user names.
  std::vector<std::string> Keys() const;
  bool Has(const std::string& key) const;

  void Text(const std::string& key, std::string& target);
  void TextList(const std::string& key, std::vector<std::string>& target);
  // The index of the value among `choices`, ignoring case.
  std::optional<size_t> Choice(const std::string& key, const std::vector<std::string>& choices);
  void Flag(const std::string& key, bool& target);
  void Count(const std::string& key, uint32_t least, uint32_t& target);
  // A number from 0 to a billion.
  std::optional<double> Amount(const std::string& key);
  // "30m", or a number of seconds.
  void Duration(const std::string& key, absl::Duration& target);
  // "2GiB", or a number of bytes.
  void Size(const std::string& key, uint64_t& target);

  // Reports that the key's value is wrong. `problem` follows the key's name.
  void Reject(const std::string& key, absl::string_view problem);

 private:
  struct State;
  explicit ConfigTable(State& state) : state_(state) {}
  State& state_;
};

}  // namespace perch
