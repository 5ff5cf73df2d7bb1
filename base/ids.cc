#include "base/ids.h"

#include <sys/random.h>

#include "absl/strings/escaping.h"
#include "base/sha256.h"
#include "base/status.h"

namespace perch {
namespace {

std::string Spell(std::string bytes) {
  constexpr absl::string_view kAlphabet = "0123456789abcdefghjkmnpqrstvwxyz";
  bytes.resize(kIdLength);
  for (char& byte : bytes) byte = kAlphabet[byte & 31];
  return bytes;
}

}  // namespace

std::string RandomId() {
  std::string bytes(kIdLength, '\0');
  PERCH_CHECK(getrandom(bytes.data(), bytes.size(), 0) == kIdLength);
  return Spell(std::move(bytes));
}

std::string DerivedId(absl::string_view seed) {
  return Spell(absl::HexStringToBytes(Sha256Hex(seed)));
}

}  // namespace perch
