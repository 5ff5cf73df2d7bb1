#include "routing/gateway/lease.h"

#include "absl/strings/str_cat.h"
#include "base/format_version.h"
#include "base/ids.h"
#include "base/sha256.h"

namespace perch {

absl::StatusOr<Lease> Lease::Open(const std::string& directory) {
  PERCH_RETURN_IF_ERROR(MakeDirectory(ParentOf(directory)));
  PERCH_RETURN_IF_ERROR(MakeDirectory(directory));
  constexpr uint32_t kVersion = 1;
  PERCH_ASSIGN_OR_RETURN(const bool stamped, CheckVersionFile("its lease", directory, kVersion));
  if (!stamped) {
    PERCH_RETURN_IF_ERROR(WriteFile(JoinPath(directory, "format"), absl::StrCat(kVersion, "\n")));
  }
  const std::string file = JoinPath(directory, "secret");
  std::string secret = ReadFile(file, 2 * kIdLength).value_or("");
  if (secret.size() != 2 * kIdLength) {
    secret = RandomId() + RandomId();
    PERCH_RETURN_IF_ERROR(WriteFile(file, secret));
  }
  return Lease(directory, std::move(secret));
}

std::string Lease::Derive(absl::string_view content, size_t length) const {
  Sha256 hash;
  hash.Update(secret_);
  hash.Update(content);
  const std::string seed = hash.Finish();
  std::string digits;
  while (digits.size() < length) digits += Sha256Hex(absl::StrCat(seed, digits.size()));
  digits.resize(length);
  return digits;
}

}  // namespace perch
