// Splits JSON into tokens without validating it. A JSON library will not do here: projection needs
// each token's byte position, must resume in the next window even inside a string, and must carry
// on through text that is cut short, coloured, or mixed with a program's other output.
#pragma once

#include "absl/strings/string_view.h"

namespace perch::formats {

struct JsonToken {
  enum class Type { kOpenObject, kOpenList, kClose, kKey, kString, kLiteral, kStray, kEnd };

  Type type = Type::kEnd;
  size_t begin = 0;
  size_t end = 0;
  // Of a key or string, what is between the quotes, still escaped. Of a stray, the rest of its
  // line.
  absl::string_view text;
  // It is at the very start of a line, and no comma, colon or opening bracket led up to it.
  bool starts_afresh = false;
};

class JsonScanner {
 public:
  // `bytes` follow those of the last call.
  void Feed(absl::string_view bytes);
  // Goes on from `position`, which is between tokens.
  void Restart(size_t position);
  // kEnd when the bytes are used up. A string that spans two calls to Feed is two tokens.
  JsonToken Next();
  // Passes the brackets that come next, counting them in `depth`, until that is zero.
  void SkipBrackets(uint64_t& depth);

 private:
  JsonToken ReadString(size_t begin, size_t text_begin);
  JsonToken ReadBare();

  absl::string_view bytes_;
  size_t position_ = 0;
  bool expects_value_ = false;
  bool in_string_ = false;
  bool in_escape_ = false;
};

}  // namespace perch::formats
