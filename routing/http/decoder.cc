#include "routing/http/decoder.h"

#include <zlib.h>
#include <zstd.h>

#include <array>

#include "absl/strings/ascii.h"

namespace perch {
namespace {

using Piece = std::array<char, 32768>;

absl::Status Append(absl::string_view bytes, size_t max_bytes, std::string& decoded) {
  decoded.append(bytes.data(), bytes.size());
  return decoded.size() <= max_bytes ? absl::OkStatus()
                                     : absl::OutOfRangeError("the decoded body is too large");
}

class IdentityDecoder final : public BodyDecoder {
 public:
  absl::Status Decode(absl::string_view bytes, size_t max_bytes, std::string& decoded) override {
    return Append(bytes, max_bytes, decoded);
  }
};

class ZlibDecoder final : public BodyDecoder {
 public:
  // Adding 32 takes both gzip's and zlib's header.
  ZlibDecoder() { PERCH_CHECK(inflateInit2(&stream_, MAX_WBITS + 32) == Z_OK); }
  ~ZlibDecoder() override { inflateEnd(&stream_); }

  absl::Status Decode(absl::string_view bytes, size_t max_bytes, std::string& decoded) override {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream_.avail_in = bytes.size();
    Piece piece;
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = piece.size();
      const int result = inflate(&stream_, Z_SYNC_FLUSH);
      if (result == Z_STREAM_END) {
        inflateReset(&stream_);
      } else if (result != Z_OK && result != Z_BUF_ERROR) {
        return absl::InvalidArgumentError("the body is not valid gzip or deflate");
      }
      PERCH_RETURN_IF_ERROR(
          Append({piece.data(), piece.size() - stream_.avail_out}, max_bytes, decoded));
    } while (stream_.avail_in > 0 || stream_.avail_out == 0);
    return absl::OkStatus();
  }

 private:
  z_stream stream_{};
};

class ZstdDecoder final : public BodyDecoder {
 public:
  absl::Status Decode(absl::string_view bytes, size_t max_bytes, std::string& decoded) override {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    Piece piece;
    ZSTD_outBuffer output{};
    do {
      output = {piece.data(), piece.size(), 0};
      if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &output, &input)) != 0) {
        return absl::InvalidArgumentError("the body is not valid zstd");
      }
      PERCH_RETURN_IF_ERROR(Append({piece.data(), output.pos}, max_bytes, decoded));
    } while (input.pos < input.size || output.pos == output.size);
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

}  // namespace

std::unique_ptr<BodyDecoder> BodyDecoder::For(absl::string_view encoding) {
  const std::string name = absl::AsciiStrToLower(encoding);
  if (name.empty() || name == "identity") return std::make_unique<IdentityDecoder>();
  if (name == "gzip" || name == "deflate") return std::make_unique<ZlibDecoder>();
  if (name == "zstd") return std::make_unique<ZstdDecoder>();
  return nullptr;
}

}  // namespace perch
