#include "routing/paths/pinned_program.h"

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "routing/paths/file_digest.h"

namespace perch {
namespace {

constexpr char kHowToPin[] = "; `perch pin` records another";

absl::StatusOr<std::string> ResolveProgram(const std::string& binary) {
  PERCH_ASSIGN_OR_RETURN(const std::string found, FindProgram(binary, "", "/"));
  return RealPath(found);
}

absl::Status Mismatch(const std::string& what, const std::string& found, const std::string& pin) {
  return absl::DataLossError(absl::StrCat(what, " has SHA-256 ", found,
                                          pin.empty()
                                              ? ", but there is no pin; `perch pin` records one"
                                              : absl::StrCat(", but the pin is ", pin, kHowToPin)));
}

}  // namespace

absl::StatusOr<std::string> DigestOfProgram(const std::string& binary,
                                            const std::string& cache_directory) {
  PERCH_ASSIGN_OR_RETURN(const std::string path, ResolveProgram(binary));
  const std::optional<std::string> root = VirtualEnvironment::RootOf(path);
  if (!root.has_value()) return DigestOfFile(path);
  PERCH_ASSIGN_OR_RETURN(const VirtualEnvironment environment,
                         VirtualEnvironment::Hash(*root, cache_directory));
  return environment.digest();
}

absl::StatusOr<PinnedProgram> PinnedProgram::Load(const std::string& binary,
                                                  const std::string& sha256,
                                                  const std::string& cache_directory) {
  PERCH_ASSIGN_OR_RETURN(const std::string path, ResolveProgram(binary));
  PinnedProgram program;
  if (const std::optional<std::string> root = VirtualEnvironment::RootOf(path)) {
    PERCH_ASSIGN_OR_RETURN(VirtualEnvironment environment,
                           VirtualEnvironment::Hash(*root, cache_directory));
    if (environment.digest() != sha256) {
      return Mismatch(absl::StrCat("the virtual environment ", *root), environment.digest(),
                      sha256);
    }
    program.environment_ = std::move(environment);
    program.script_ = path;
    return program;
  }

  if (sha256.empty()) {
    PERCH_ASSIGN_OR_RETURN(const std::string found, DigestOfFile(path));
    return Mismatch(binary, found, sha256);
  }
  absl::StatusOr<VerifiedProgram> file = VerifiedProgram::Load(binary, sha256);
  if (absl::IsDataLoss(file.status())) {
    return absl::DataLossError(absl::StrCat(file.status().message(), kHowToPin));
  }
  PERCH_ASSIGN_OR_RETURN(program.file_, std::move(file));
  return program;
}

absl::StatusOr<pid_t> PinnedProgram::Spawn(Program program, std::vector<int> descriptors) const {
  if (file_.has_value()) return file_->Spawn(std::move(program), std::move(descriptors));
  PERCH_CHECK(environment_.has_value());
  return perch::Spawn(environment_->Wrap(script_, std::move(program)), descriptors);
}

absl::Status PinnedProgram::CheckUnchanged() const {
  return environment_.has_value() ? environment_->CheckUnchanged() : absl::OkStatus();
}

}  // namespace perch
