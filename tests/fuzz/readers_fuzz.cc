// libFuzzer targets for the readers. Each shapes the fuzzer's bytes so that they reach one parser.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/readers/crc32c.h"
#include "client/readers/trace_reader.h"

namespace optatlas {
namespace {

template <typename Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// A fuzzer cannot guess checksums, so all pieces but the last are framed as sound records.
std::string AsEvents(absl::string_view bytes) {
  std::string file;
  absl::string_view payload;
  for (const absl::string_view next : absl::StrSplit(bytes, "\xFF\xFE")) {
    const std::string length = BytesOf<uint64_t>(payload.size());
    absl::StrAppend(&file, length, BytesOf(MaskedCrc32c(length)), payload,
                    BytesOf(MaskedCrc32c(payload)));
    payload = next;
  }
  return absl::StrCat(file, payload);
}

std::string Shaped(absl::string_view target, size_t variant, absl::string_view bytes) {
  static constexpr absl::string_view kTables[] = {
      "step,loss,note,lr\n0,1,,\n", "epoch;iter;a_loss;b_loss;val_a_loss;val_b_loss\n0;0;1,5;1;;\n",
      "run\tsplit\tkey\tvalue\tstep\n\t\tloss\t1\t0\n", "step loss\n0 1\n"};
  static constexpr absl::string_view kJson[] = {"{\"step\":0}\n{", "[{\"step\":", "{\n", "[[1,"};
  if (target == "table") return absl::StrCat(kTables[variant], bytes);
  if (target == "json") return absl::StrCat(kJson[variant], bytes);
  if (target == "events") return AsEvents(bytes);
  // Lines: console logs, MLflow's metrics, and telling the formats apart.
  return absl::StrCat(variant == 0 ? "1700000000000 1 0\n" : "", bytes);
}

void Read(const std::string& bytes, bool follow) {
  static const int kFile = memfd_create("log", 0);
  if (ftruncate(kFile, 0) != 0 || pwrite(kFile, bytes.data(), bytes.size(), 0) < 0) std::abort();
  const auto reader = TraceReader::Open(absl::StrCat("/dev/fd/", kFile), {.follow = follow});
  if (!reader.ok()) return;
  const auto check = [](const Point& point) {
    if (point.step < 0 || point.columns() == 0) std::abort();
  };
  while ((*reader)->Read(check).value_or(false)) {
  }
  // Fails on text that is not UTF-8.
  if (!v1::RunSettings().ParseFromString((*reader)->settings().SerializeAsString())) std::abort();
}

}  // namespace
}  // namespace optatlas

// The first byte picks the variant, and whether to follow.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const absl::string_view bytes(reinterpret_cast<const char*>(data) + 1, size - 1);
  optatlas::Read(optatlas::Shaped(FUZZ_TARGET, data[0] % 4, bytes), (data[0] & 4) != 0);
  return 0;
}
