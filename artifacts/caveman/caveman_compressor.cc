#include "artifacts/caveman/caveman_compressor.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "artifacts/caveman/helper_calls.h"
#include "artifacts/caveman/helper_process.h"
#include "artifacts/projection/credentials.h"
#include "base/text.h"
#include "base/units.h"
#include "base/verified_program.h"

namespace perch {
namespace {

// The helper's messages have at most 16 MiB, and its answer is escaped as JSON twice.
constexpr size_t kMaxInputBytes = 4 << 20;
constexpr size_t kMaxOutputBytes = 16 << 20;

Compressor::Answer Fault(v1::ProjectorFault fault, absl::string_view detail) {
  return {.text = "", .fault = fault, .detail = absl::StrCat("Caveman's helper: ", detail)};
}

v1::ProjectorFault LoadFault(const absl::Status& status) {
  if (absl::IsNotFound(status)) return v1::PROJECTOR_FAULT_HELPER_MISSING;
  if (absl::IsDataLoss(status)) return v1::PROJECTOR_FAULT_DIGEST_MISMATCH;
  return v1::PROJECTOR_FAULT_HELPER_FAILED;
}

v1::ProjectorFault RunFault(const absl::Status& status) {
  if (absl::IsDeadlineExceeded(status)) return v1::PROJECTOR_FAULT_TIMEOUT;
  if (absl::IsOutOfRange(status)) return v1::PROJECTOR_FAULT_UNUSABLE_ANSWER;
  return v1::PROJECTOR_FAULT_HELPER_FAILED;
}

class CavemanCompressor final : public Compressor {
 public:
  explicit CavemanCompressor(CavemanHelper helper) : helper_(std::move(helper)) {}

  Answer Compress(const Compressible<ArtifactReader>& input) const override {
    if (input.content().size() > kMaxInputBytes) {
      return Fault(v1::PROJECTOR_FAULT_INPUT_TOO_LARGE,
                   absl::StrCat("it takes at most ", FormatSize(kMaxInputBytes)));
    }
    const Pin pin = helper_.pin();
    const auto program = VerifiedProgram::Load(pin.binary, pin.sha256);
    if (!program.ok()) return Fault(LoadFault(program.status()), program.status().message());

    absl::StatusOr<std::string> text = Run(*program, input.content());
    if (!text.ok()) return Fault(RunFault(text.status()), text.status().message());
    if (absl::StripAsciiWhitespace(*text).empty()) {
      return Fault(v1::PROJECTOR_FAULT_UNUSABLE_ANSWER, "its answer is empty");
    }
    return {.text = *std::move(text), .fault = v1::PROJECTOR_FAULT_UNSPECIFIED, .detail = ""};
  }

 private:
  absl::StatusOr<std::string> Run(const VerifiedProgram& program, ArtifactReader& content) const {
    PERCH_ASSIGN_OR_RETURN(const std::string bytes, content.Read(0, content.size()));
    // Control codes go first, since one inside a credential would hide it from the mask.
    std::string text = MaskCredentials(StripControlCodes(bytes));
    PERCH_ASSIGN_OR_RETURN(const std::unique_ptr<HelperProcess> process,
                           HelperProcess::Start(program, helper_.scratch_directory,
                                                {.deadline = absl::Now() + helper_.timeout,
                                                 .output_bytes = kMaxOutputBytes}));
    PERCH_ASSIGN_OR_RETURN(const std::string answer, CallCompress(*process, std::move(text)));
    return StripControlCodes(answer);
  }

  const CavemanHelper helper_;
};

}  // namespace

std::unique_ptr<Compressor> MakeCavemanCompressor(CavemanHelper helper) {
  return std::make_unique<CavemanCompressor>(std::move(helper));
}

}  // namespace perch
