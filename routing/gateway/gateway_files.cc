#include "routing/gateway/gateway_files.h"

#include <cstdio>

#include "base/format_version.h"

namespace perch {

absl::Status GatewayFiles::WriteAccount(gateway::v1::Account account) const {
  account.set_format_version(kGatewayFormatVersion);
  if (account.complete()) return PublishFile(account_file(), account.SerializeAsString());
  const std::string draft = account_file() + ".draft";
  PERCH_RETURN_IF_ERROR(WriteFile(draft, account.SerializeAsString()));
  return std::rename(draft.c_str(), account_file().c_str()) == 0 ? absl::OkStatus()
                                                                 : ErrnoError(account_file());
}

absl::StatusOr<gateway::v1::Account> GatewayFiles::ReadAccount() const {
  const absl::StatusOr<std::string> bytes = ReadFile(account_file(), 1 << 20);
  if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
  gateway::v1::Account account;
  if (bytes.ok() && !account.ParseFromString(*bytes)) account.Clear();
  PERCH_RETURN_IF_ERROR(CheckVersion(path_, account.format_version(), kGatewayFormatVersion));
  return account;
}

}  // namespace perch
