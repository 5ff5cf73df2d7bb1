#pragma once

namespace perch {

// Text that is fixed at compile time, and so is nobody's content.
struct Literal {
  // NOLINTNEXTLINE(google-explicit-constructor)
  consteval Literal(const char* text) : text(text) {}

  const char* text;
};

}  // namespace perch
