#include "common/parallel.h"

#include "gmock/gmock.h"

namespace optatlas {
namespace {

TEST(InParallel, DoesEachIndexOnceAndReturnsTheEarliestFailure) {
  for (const size_t count : {0, 1, 2, 1000}) {
    std::vector<int> calls(count);
    const auto work = [&](size_t i) {
      ++calls[i];
      return i < 500 ? absl::OkStatus() : absl::NotFoundError(std::to_string(i));
    };
    EXPECT_EQ(InParallel(count, work).message(), count > 500 ? "500" : "");
    calls.resize(std::min<size_t>(count, 501));
    EXPECT_THAT(calls, testing::Each(1));
  }
}

}  // namespace
}  // namespace optatlas
