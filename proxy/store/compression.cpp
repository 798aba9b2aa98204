// One context for each thread and way: making one costs more than a frame does.
#include "proxy/store/compression.hpp"

#include <memory>
#include <new>

#include <zstd.h>

#include "proxy/store/error.hpp"

namespace freshgate::store {
namespace {

constexpr int compression_level = 1;
// A damaged header must not make us allocate without bound.
constexpr std::size_t max_frame_content = 64U << 20U;

}  // namespace

std::string compress(std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, compression_level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();  // with that much room, nothing else can fail
  frame.resize(size);
  return frame;
}

std::string decompress(std::string_view frame) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  if (const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size()); size <= max_frame_content) {
    std::string bytes(static_cast<std::size_t>(size), '\0');
    if (ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), frame.data(), frame.size()) == size)
      return bytes;
  }
  throw Error(Fault::damaged, "a part of the journal does not match its checksum");
}

}  // namespace freshgate::store
