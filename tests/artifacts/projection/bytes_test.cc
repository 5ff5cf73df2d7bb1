#include "artifacts/projection/bytes.h"

#include <gtest/gtest.h>

#include <string>

namespace perch {
namespace {

TEST(BytesTest, ABlockIsClassedAsItsBytesAre) {
  for (int value = 0; value < 256; ++value) {
    const auto byte = static_cast<char>(value);
    std::string text(sizeof(ByteBlock), ' ');
    const size_t at = value % text.size();
    text[at] = byte;
    const ByteBlock block = LoadBlock(text.data());

    EXPECT_EQ(BitsOf(DigitsIn(block)), uint64_t{IsDigit(byte)} << at) << value;
    EXPECT_EQ(BitsOf(CapitalsIn(block)), uint64_t{IsUpper(byte)} << at) << value;
    EXPECT_EQ(BitsOf(LettersIn(block)), uint64_t{IsLetter(byte)} << at) << value;
  }
}

TEST(BytesTest, FindsAByteAtEveryPlaceAndNoneBeyondTheEnd) {
  const auto is_colon = [](auto c) { return c == ':'; };
  for (size_t at = 1; at < 50; ++at) {
    std::string text = ":" + std::string(50, 'a');
    text[at] = ':';

    EXPECT_EQ(FindByte(text, 1, is_colon), at);
    EXPECT_EQ(FindByte({text.data(), at - 1}, 1, is_colon), at - 1);
  }
}

TEST(BytesTest, CopiesExactlyAtEveryLength) {
  for (std::string text; text.size() < 50; text += static_cast<char>('A' + text.size())) {
    std::string copy(text.size() + 1, '.');
    CopyShort(text, copy.data());

    EXPECT_EQ(copy, text + ".");
  }
}

}  // namespace
}  // namespace perch
