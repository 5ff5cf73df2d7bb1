#include "routing/paths/pin_check.h"

#include "absl/strings/str_cat.h"
#include "policy/config_edit.h"
#include "routing/paths/pinned_program.h"

namespace perch {

std::string SourceOfPin(const PinSlot& slot, const Config& config) {
  if (slot.in(config.paths).sha256.empty()) return "none";
  return ConfigHasKey(config.text, absl::StrCat(slot.table, ".", slot.digest_key())) ? "configured"
                                                                                     : "built in";
}

PinCheck CheckPin(const PinSlot& slot, const Config& config, const Home& home) {
  PinCheck check{
      .name = slot.name, .pin = slot.in(config.paths), .source = SourceOfPin(slot, config)};
  if (!check.is_configured()) return check;
  const absl::StatusOr<std::string> found = DigestOfProgram(check.pin.binary, home.pin_cache());
  check.found = found.value_or("");
  check.error = std::string(found.status().message());
  return check;
}

}  // namespace perch
