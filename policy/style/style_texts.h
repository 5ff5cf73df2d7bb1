#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "policy/style/style_config.h"

namespace perch {

inline constexpr size_t kMaxInjectedBytes = 32 << 10;

// The texts of the levels, skills and profiles: the built-in ones, or those of a checkout of
// Caveman. Safe to read from any thread.
class StyleTexts {
 public:
  struct SkillText {
    std::string description;
    std::string body;
  };

  // Reads `config.checkout`, if there is one. It blocks.
  explicit StyleTexts(const StyleConfig& config);

  // Why the checkout could not be loaded, with no absolute path. Nothing is then registered.
  const absl::Status& status() const { return status_; }
  // By name.
  const std::map<std::string, SkillText>& skills() const { return skills_; }

  // What to add to a session's system text: the one level, then the skills, then the profile. It is
  // empty for OFF with neither. NOT_FOUND lists the skills, INVALID_ARGUMENT is for a text over
  // kMaxInjectedBytes, and FAILED_PRECONDITION for one that needs a checkout which did not load.
  absl::StatusOr<std::string> Compose(v1::StyleLevel level, const std::vector<std::string>& skills,
                                      v1::Profile profile) const;

 private:
  absl::Status status_;
  std::map<v1::StyleLevel, std::string> levels_;
  std::map<std::string, SkillText> skills_;
};

}  // namespace perch
