// The parts of a text that an excerpt is made from, as they would be shown.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "artifacts/projection/engine/survey.h"

namespace perch {

// A place where a gap may start or end. None is inside a character, control code or credential.
struct Cut {
  uint64_t offset = 0;
  // How many lines end before it.
  uint64_t line = 0;
  // Its place in `Material::text`.
  size_t text_at = 0;
  // True at the end of the text too.
  bool starts_line = false;
  // The bytes up to the next cut were read, and so can be shown.
  bool is_loaded = false;
  // They hold a mask.
  bool is_masked = false;
  // They are a progress bar's update.
  bool is_progress = false;
  // How many files of a diff are named before it, and how many of those are in `Material::names`.
  uint32_t files = 0;
  uint32_t names = 0;
  // What listing those takes.
  uint32_t name_bytes = 0;
};

// A candidate that lies between two cuts, with everything between them loaded.
struct Choice {
  size_t from = 0;
  size_t to = 0;
  float value = 0;
};

struct Material {
  // In order, from one at the start of the input to one at its end.
  std::vector<Cut> cuts;
  // In order of `to`.
  std::vector<Choice> choices;
  // What was loaded, cleaned and masked.
  std::string text;
  // The files of a diff that a gap lists if it hides them, in order.
  std::vector<FileIndex::Name> names;
  // A gap may hide more files than are counted.
  bool has_uncounted_files = false;
};

// Reads the candidates and their neighbourhoods from a text that is not empty.
absl::StatusOr<Material> LoadMaterial(Content& text, const Survey& survey, size_t budget);

}  // namespace perch
