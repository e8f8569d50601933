#include "common/crypto.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/escaping.h"

namespace optatlas {

std::string Sha256(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

std::string RandomId() {
  char bytes[16];
  if (getentropy(bytes, sizeof bytes) != 0) std::abort();  // A guessable token is worse.
  return absl::BytesToHexString({bytes, sizeof bytes});
}

bool SameSecret(absl::string_view a, absl::string_view b) {
  return CRYPTO_memcmp(Sha256(a).data(), Sha256(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace optatlas
