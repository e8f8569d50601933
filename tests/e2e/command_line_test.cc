#include <cfloat>
#include <csignal>
#include <fstream>

#include "tests/e2e/service_fixture.h"

namespace optatlas {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class CommandLine : public ServiceTest {
 protected:
  CommandLine() { StartServer(); }

  bool Prints(const std::string& output, const std::string& text) {
    return Eventually(
        [&] { return ReadFile(In(output)).value_or("").find(text) != std::string::npos; });
  }
};

TEST_F(CommandLine, ASentFileGivesTheFilesOwnReportBeforeAndAfterARestart) {
  const std::string file = WriteCsv("my-run.csv", SamplePoints(1, 20'000));
  EXPECT_THAT(Optatlas({"send", file, "--batch", "700"}), HasSubstr("20,000"));
  for (const int signal : {SIGTERM, SIGKILL, SIGTERM}) {
    EXPECT_EQ(Optatlas({"diagnose", "--run", "my-run"}), Optatlas({"diagnose", file}));
    EXPECT_EQ(Optatlas({"diagnose", "--run", "my-run", "--json", "--horizon", "500"}),
              Optatlas({"diagnose", file, "--json", "--horizon", "500"}));
    EXPECT_EQ(StopServer(signal), signal == SIGTERM ? 0 : 128 + SIGKILL);
    StartServer();
  }
  EXPECT_THAT(
      Optatlas({"audit", "replay",
                std::to_string(Audited("my-run", v1::NOTICE_RECOMMENDATION_SERVED)[0].id())}),
      HasSubstr("matches"));
  EXPECT_THAT(Optatlas({"audit", "verify"}), HasSubstr("intact"));
  EXPECT_EQ(Execute({"optatlas", "audit", "verify", "--expect", "00"}).code, 1);
}

TEST_F(CommandLine, ExportGivesBackEveryValueExactly) {
  std::vector<Point> points = SamplePoints(1, 50);
  int row = 10;
  for (const double odd : {DBL_MAX, DBL_TRUE_MIN, -0.0, kNaN, HUGE_VAL, -HUGE_VAL, 0.1 + 0.2}) {
    points[row++].Set(v1::COLUMN_LOSS, odd);
  }
  points.back().step = INT64_MAX;
  Optatlas({"send", WriteCsv("odd.csv", points)});
  EXPECT_EQ(Trace("odd"), points);
  Must(WriteFile(In("again.csv"), Optatlas({"export", "--run", "odd"})));
  Optatlas({"send", In("again.csv")});
  EXPECT_EQ(Trace("again"), points);
}

TEST_F(CommandLine, ExportLeavesOutWhatAResumeSuperseded) {
  Must(WriteFile(In("resumed.csv"), "step,loss\n1,9\n2,8\n3,7\n4,6\n3,5\n4,4\n2,3\n3,2\n"));
  Optatlas({"send", In("resumed.csv")});
  EXPECT_EQ(Optatlas({"export", "--run", "resumed"}), "step,loss\n1,9\n2,3\n3,2\n");
  EXPECT_EQ(Optatlas({"export", "--run", "resumed", "--all-attempts"}),
            Must(ReadFile(In("resumed.csv"))));
}

TEST_F(CommandLine, SendingAgainAddsOnlyWhatIsNew) {
  const std::string file = WriteCsv("run.csv", SamplePoints(1, 300));
  Optatlas({"send", file});
  const uint64_t position = Must(Connect().GetRun("run")).activity().position();
  EXPECT_THAT(Optatlas({"send", file, "--batch", "7"}), HasSubstr("already has all"));
  EXPECT_THAT(Optatlas({"send", WriteCsv("copy/run.csv", SamplePoints(1, 300))}),
              HasSubstr("already has all"));
  EXPECT_EQ(Must(Connect().GetRun("run")).activity().position(), position);

  EXPECT_THAT(Optatlas({"send", WriteCsv("run.csv", SamplePoints(1, 450))}), HasSubstr("150 more"));
  EXPECT_EQ(Trace("run"), SamplePoints(1, 450));
  EXPECT_EQ(Must(Connect().ListRuns()).runs_size(), 1);
}

TEST_F(CommandLine, DifferentFilesOfOneNameNeverMerge) {
  Optatlas({"send", WriteCsv("a/exp/metrics.csv", SamplePoints(1, 100))});
  const Finished other =
      Execute({"optatlas", "send", WriteCsv("b/exp/metrics.csv", SamplePoints(2, 100))});
  EXPECT_THAT(other.errors, HasSubstr("\"exp-2\""));
  Optatlas(
      {"send", WriteCsv("c/exp/metrics.csv", SamplePoints(1, 200))});  // Begins like the first.
  Optatlas({"send", WriteCsv("a/exp/metrics.csv", SamplePoints(3, 150))});  // Replaces the first.
  EXPECT_EQ(Trace("exp"), SamplePoints(1, 100));
  EXPECT_EQ(Trace("exp-2"), SamplePoints(2, 100));
  EXPECT_EQ(Trace("exp-3"), SamplePoints(1, 200));
  EXPECT_EQ(Trace("exp-4"), SamplePoints(3, 150));
}

TEST_F(CommandLine, ContinuingIsExplicit) {
  const std::vector<Point> points = SamplePoints(1, 300);
  Optatlas({"send", WriteCsv("first.csv", {points.begin(), points.begin() + 200}), "--run", "job"});
  Optatlas({"send", WriteCsv("other.csv", SamplePoints(2, 50)), "--run", "job"});
  const std::string second = WriteCsv("second.csv", {points.begin() + 150, points.end()});
  for (int i = 0; i < 2; ++i) Optatlas({"send", second, "--run", "job", "--continue"});
  EXPECT_EQ(Optatlas({"export", "--run", "job"}),
            Optatlas({"export", WriteCsv("whole.csv", points)}));
}

TEST_F(CommandLine, SendsNoHalfOfANumberFromAFileThatIsBeingWritten) {
  std::ofstream log(In("open.csv"));
  log << "step,loss\n1,4\n2,3\n3,2.5\n4,2" << std::flush;
  Optatlas({"send", In("open.csv")});
  log << ".25";
  log.close();
  Optatlas({"send", In("open.csv")});
  EXPECT_EQ(Optatlas({"export", "--run", "open"}), "step,loss\n1,4\n2,3\n3,2.5\n4,2.25\n");
}

TEST_F(CommandLine, TwoSendsOfOneFileAtOnceMakeOneRun) {
  const std::string file = WriteCsv("run.csv", SamplePoints(1, 5000));
  const auto first = Spawn({"optatlas", "send", file}, "first"),
             second = Spawn({"optatlas", "send", file}, "second");
  EXPECT_EQ(first->Wait() + second->Wait(), 0);
  EXPECT_EQ(Must(Connect().ListRuns()).runs_size(), 1);
}

TEST_F(CommandLine, SendsStandardInput) {
  const std::string file = WriteCsv("piped.csv", SamplePoints(1, 100));
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(Execute({"optatlas", "send", "-", "--run", "piped"}, file).code, 0);
  EXPECT_EQ(Trace("piped"), SamplePoints(1, 100));
  EXPECT_EQ(Must(Connect().ListRuns()).runs_size(), 1);
}

TEST_F(CommandLine, FollowWaitsOnAHalfWrittenRowAndPicksUpWhereItLeftOff) {
  std::ofstream log(In("live.csv"));
  log << "step,loss\n1,4\n2,3\n3,2.5\n4,2" << std::flush;
  auto follower = Spawn({"optatlas", "send", "--follow", In("live.csv")}, "follower");
  EXPECT_TRUE(Eventually([&] { return Trace("live").size() == 3; }));
  StopServer(SIGKILL);
  log << ".25\n" << std::flush;
  StartServer();
  EXPECT_TRUE(Eventually([&] { return Trace("live").size() == 4; }));
  follower->Signal(SIGINT);
  EXPECT_EQ(follower->Wait(), 0);

  log << "5,1\n" << std::flush;
  follower = Spawn({"optatlas", "send", "--follow", In("live.csv")}, "follower");
  EXPECT_TRUE(Eventually([&] { return Trace("live").size() == 5; }));
  EXPECT_EQ(Optatlas({"export", "--run", "live"}), "step,loss\n1,4\n2,3\n3,2.5\n4,2.25\n5,1\n");
}

TEST_F(CommandLine, WatchRunsACommandOnTroubleAndOutlastsARestart) {
  const std::string name = "$(touch x); `id` 'run'";
  const auto watcher = Spawn({"optatlas", "watch", "--after", "0", "--exec",
                              "printf '%s|%s\\n' \"$OPTATLAS_KIND\" \"$OPTATLAS_RUN\""},
                             "watcher");
  Optatlas({"send", WriteCsv("calm.csv", SamplePoints(1, 10))});
  EXPECT_TRUE(Prints("watcher", "The run finished."));
  StopServer(SIGKILL);
  StartServer();
  std::vector<Point> points = SamplePoints(1, 100);
  points.back().Set(v1::COLUMN_LOSS, NAN);
  Optatlas({"send", WriteCsv("bad.csv", points), "--run", name});
  EXPECT_TRUE(Prints("watcher", "event_raised|" + name + "\n"));
  watcher->Signal(SIGTERM);
  EXPECT_EQ(watcher->Wait(), 0);
  EXPECT_THAT(Must(ReadFile(In("watcher"))), Not(HasSubstr("|calm")));
}

TEST_F(CommandLine, ListsComparesPlansAndDeletesRuns) {
  Optatlas({"send", WriteCsv("one.csv", SamplePoints(1, 500)),
            WriteCsv("two.csv", SamplePoints(2, 500)), "--group", "sweep", "--planned-steps",
            "2000"});
  EXPECT_THAT(Optatlas({"runs"}), AllOf(ContainsRegex("one +finished +500"), HasSubstr("two")));
  EXPECT_THAT(Optatlas({"compare", "--run", "one", "--run", "two"}),
              AllOf(HasSubstr("one"), HasSubstr("two")));
  EXPECT_THAT(Optatlas({"portfolio", "--group", "sweep"}),
              AllOf(HasSubstr("one"), HasSubstr("two")));
  EXPECT_THAT(Optatlas({"portfolio", In("one.csv"), In("two.csv")}),
              AllOf(HasSubstr("one"), HasSubstr("two")));
  Optatlas({"runs", "delete", "one"});
  EXPECT_THAT(Optatlas({"runs", "--json"}), Not(HasSubstr("\"one\"")));
  EXPECT_THAT(Optatlas({"audit", "list", "--json"}), HasSubstr("NOTICE_RUN_DELETED"));
}

TEST_F(CommandLine, EachFailureIsOneLineWithItsCauseAndItsCode) {
  const auto expect = [&](std::vector<std::string> arguments, int code, const std::string& cause) {
    arguments.insert(arguments.begin(), "optatlas");
    const Finished finished = Execute(arguments);
    EXPECT_EQ(finished.code, code) << cause;
    EXPECT_THAT(finished.errors, HasSubstr(cause));
    EXPECT_EQ(std::count(finished.errors.begin(), finished.errors.end(), '\n'), 1)
        << finished.errors;
  };
  const std::string file = WriteCsv("good.csv", SamplePoints(1, 10));
  Must(WriteFile(In("bad.csv"), "step,loss\n1,2\n2,oops\n3,1\n"));
  expect({"diagnose", In("missing.csv")}, 1, "missing.csv");
  expect({"send", In("bad.csv")}, 1, "bad.csv");
  expect({"diagnose", "--run", "bad"}, 1, "`optatlas runs` lists them");
  expect({"audit", "show", "99"}, 1, "no audit record 99");
  expect({"send", file, "--run", "not \xff text"}, 1, "UTF-8");
  expect({"diagnose"}, 2, "FILE or --run");
  expect({"diagnose", file, "--momentum", "2"}, 2, "momentum");
  expect({"send", file, "--frobnicate"}, 2, "--frobnicate");
  StopServer(SIGTERM);
  for (const char* command : {"runs", "watch"}) expect({command}, 1, "start optatlas-server");
  expect({"send", file}, 1, "start optatlas-server");
}

TEST_F(CommandLine, TheDemoShowsEachWorldTheIncidentAndTheAuditTrail) {
  const std::string output = Optatlas({"demo"});
  for (const char* part :
       {"Ceiling: curvature", "Ceiling: nonsmooth", "Ceiling: accelerated", "Ceiling: noise",
        "event raised", "roll back to checkpoint", ": matches.", "chain is intact"}) {
    EXPECT_THAT(output, HasSubstr(part));
  }
  EXPECT_THAT(output, Not(HasSubstr("heavy tails")));
}

}  // namespace
}  // namespace optatlas
