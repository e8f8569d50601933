#include "client/readers/crc32c.h"

#include <array>
#include <bit>
#include <cstring>

namespace optatlas {
namespace {

static_assert(std::endian::native == std::endian::little);

// kTables[k][b] is the remainder of byte b followed by k zero bytes, so that eight bytes are taken
// at a time (Kounavis and Berry, 2005).
constexpr auto kTables = [] {
  constexpr uint32_t kPolynomial = 0x82F63B78;
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kPolynomial);
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

uint32_t MaskedCrc32c(absl::string_view bytes) {
  uint32_t crc = ~uint32_t{0};
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kTables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const char byte : bytes) crc = (crc >> 8) ^ kTables[0][(crc ^ byte) & 0xFF];
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

}  // namespace optatlas
