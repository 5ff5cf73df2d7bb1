#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

struct evp_md_ctx_st;

namespace perch {

// Hashes bytes as they arrive.
class Sha256 {
 public:
  Sha256();

  void Update(absl::string_view data);
  // In lower-case hex. Call it once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256Hex(absl::string_view data);

}  // namespace perch
