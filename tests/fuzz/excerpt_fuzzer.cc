// Checks the promises of MakeExcerpt on any text.
#include <cstdint>
#include <iostream>
#include <string>

#include "tests/artifacts/projection/excerpt_faults.h"

namespace perch {
namespace {

void Fuzz(absl::string_view bytes) {
  // The size decides the request, so that a seed is plain text.
  const size_t dice = bytes.size();
  const std::string once = ToValidUtf8(bytes);
  std::string input = once;
  // Some are long enough to be loaded in parts.
  while (dice % 499 == 1 && input.size() < (100 << 10)) input += once;

  ExcerptRequest request{.failed = dice % 2 == 0, .fetch_command = "perch cat art_0"};
  request.budget = MinExcerptBytes(request.fetch_command) + dice % 5 * dice / 8;
  if (dice % 3 == 0) request.query = ToValidUtf8(bytes.substr(dice / 2, 12));
  if (dice % 7 < 3) request.max_scanned_bytes = 0;

  StringContent content(input);
  const Excerpt excerpt = MakeExcerpt(content, request).value();
  const std::string fault = FaultOf(input, request, excerpt);
  if (!fault.empty()) std::cerr << excerpt.format << ": " << fault << '\n';
  PERCH_CHECK(fault.empty());
  PERCH_CHECK(MakeExcerpt(content, request).value().text == excerpt.text);
}

}  // namespace
}  // namespace perch

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  perch::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
