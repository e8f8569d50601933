#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/server/core_fixture.h"

namespace optatlas {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class MetricsTest : public CoreTest {
 protected:
  // Leaves the run's stream open if `status` is that of a running run.
  void AddRun(const std::string& name, v1::RunStatus status) {
    constexpr int kPoints = 5;
    names_.push_back(name);
    const auto stream = streams_.emplace_back(Open(OpenRequest(name)));
    ASSERT_TRUE(stream->Deliver(SamplePoints(1, kPoints)));
    if (status == v1::RUN_RUNNING) return;
    stream->Post(CloseRequest(kPoints, status));
    ASSERT_TRUE(Eventually([&] { return GetRun(name).activity().status() == status; }));
  }

  std::string Scrape(absl::Duration later, const ExportOptions& options = {}) {
    return Must(core().metrics().Scrape(core().store(), absl::Now() + later, options));
  }

  std::vector<std::string> Exported(absl::Duration later, size_t most = 100) {
    const std::string text = Scrape(later, {.max_runs = most});
    std::vector<std::string> found;
    for (const std::string& name : names_) {
      if (absl::StrContains(text, absl::StrCat("run=\"", name, "\""))) found.push_back(name);
    }
    return found;
  }

  std::vector<std::string> names_;
  std::vector<std::shared_ptr<FakeStream>> streams_;
};

TEST_F(MetricsTest, ARunThatFailedKeepsItsSeriesLongerThanOneThatFinished) {
  AddRun("running", v1::RUN_RUNNING);
  AddRun("finished", v1::RUN_FINISHED);
  AddRun("pruned", v1::RUN_PRUNED);
  AddRun("preempted", v1::RUN_PREEMPTED);
  AddRun("failed", v1::RUN_FAILED);
  EXPECT_EQ(Exported(absl::Minutes(30)), names_);
  EXPECT_THAT(Exported(absl::Hours(2)), ElementsAre("running", "preempted", "failed"));
  EXPECT_THAT(Exported(absl::Hours(25)), ElementsAre("running"));
}

TEST_F(MetricsTest, ASilentRunKeepsItsSeriesAndIsInTrouble) {
  options_.stall_after = absl::Milliseconds(1);
  AddRun("silent", v1::RUN_RUNNING);
  ASSERT_TRUE(Eventually([&] { return GetRun("silent").activity().status() == v1::RUN_STALLED; }));
  EXPECT_THAT(Scrape(absl::Hours(23)),
              HasSubstr("optatlas_run_trouble{run=\"silent\",group=\"\"} 1\n"));
}

TEST_F(MetricsTest, TheCapKeepsTroubleAndThenTheOldestRunningRuns) {
  AddRun("finished", v1::RUN_FINISHED);
  AddRun("old", v1::RUN_RUNNING);
  AddRun("new", v1::RUN_RUNNING);
  AddRun("failed", v1::RUN_FAILED);
  EXPECT_THAT(Exported({}, 0), ElementsAre());
  EXPECT_THAT(Exported({}, 1), ElementsAre("failed"));
  EXPECT_THAT(Exported({}, 2), ElementsAre("old", "failed"));
  EXPECT_THAT(Exported({}, 3), ElementsAre("old", "new", "failed"));
}

TEST_F(MetricsTest, ANameIsEscapedInLabelsAndLinks) {
  AddRun(R"(a"\ &)", v1::RUN_RUNNING);
  EXPECT_THAT(
      Scrape({}, {.pages_url = "http://host"}),
      HasSubstr(R"({run="a\"\\ &",group="",page="http://host/run?name=id%2Da%22%5C%20%26"} 1)"));
}

}  // namespace
}  // namespace optatlas
