#include <csignal>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/cpp/journal.h"
#include "common/home.h"
#include "lib/base/json.h"
#include "lib/stats/random.h"
#include "lib/trace/packed_point.h"
#include "tests/e2e/service_fixture.h"

namespace optatlas {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ClientTest = ServiceTest;

void LogAll(optatlas::Run& run, std::span<const Point> points) {
  for (const Point& point : points) run.Log(point);
}

TEST_F(ClientTest, ARunWithNoServerKeepsItsJournalAndTheNextRunDeliversIt) {
  StartServer();
  StopServer(SIGTERM);
  const std::vector<Point> points = SamplePoints(1, 500);
  std::vector<std::string> warnings;
  RunOptions options = Options("offline");
  options.warn = [&](const std::string& line) { warnings.push_back(line); };
  auto run = Must(optatlas::Run::Start(options));
  LogAll(*run, points);
  EXPECT_FALSE(run->Finish().ok());
  run.reset();
  EXPECT_THAT(warnings, Contains(HasSubstr("optatlas send")));
  ASSERT_EQ(Journals().size(), 1);
  const std::string offline_report = Optatlas({"diagnose", Journals()[0], "--finished"});

  StartServer();
  Must(Must(optatlas::Run::Start(Options("next")))->Finish(v1::RUN_FINISHED, absl::Seconds(60)));
  EXPECT_EQ(Trace("offline"), points);
  EXPECT_EQ(Optatlas({"diagnose", "--run", "offline"}), offline_report);
  EXPECT_TRUE(Journals().empty());
}

TEST_F(ClientTest, AHungServerHoldsUpNeitherLoggingNorTheExit) {
  StartServer();
  auto run = Must(optatlas::Run::Start(Options("run")));
  Must(run->Flush());
  server_.process->Signal(SIGSTOP);
  const std::vector<Point> points = SamplePoints(1, 300'000);
  LogAll(*run, points);
  EXPECT_TRUE(absl::IsDeadlineExceeded(run->Finish(v1::RUN_FINISHED, absl::Milliseconds(100))));
  run.reset();

  server_.process->Signal(SIGCONT);
  Optatlas({"send", Journals().at(0)});
  EXPECT_EQ(Trace("run"), points);
  EXPECT_TRUE(Journals().empty());
}

TEST_F(ClientTest, AServerThatLostItsDataGetsTheWholeRunAgain) {
  StartServer();
  const std::vector<Point> points = SamplePoints(1, 1000);
  const auto run = Must(optatlas::Run::Start(Options("run")));
  LogAll(*run, std::span(points).first(600));
  Must(run->Flush());
  StopServer(SIGKILL);
  remove_all(In("data"));
  StartServer();
  LogAll(*run, std::span(points).subspan(600));
  Must(run->Finish(v1::RUN_FINISHED, absl::Seconds(60)));
  EXPECT_EQ(Trace("run"), points);
}

TEST_F(ClientTest, ABadRecordDoesNotBlockTheJournalBehindIt) {
  StartServer();
  std::vector<std::string> warnings;
  RunOptions options = Options("run");
  options.warn = [&](const std::string& line) { warnings.push_back(line); };
  const auto run = Must(optatlas::Run::Start(options));
  run->MarkCheckpoint(1, std::string(5 << 20, 'x'));
  run->Log(-1, {{v1::COLUMN_LOSS, 1}});
  LogAll(*run, SamplePoints(1, 10));
  Must(run->Finish(v1::RUN_FINISHED, absl::Seconds(60)));
  EXPECT_EQ(Trace("run"), SamplePoints(1, 10));
  EXPECT_THAT(warnings, testing::ElementsAre(HasSubstr("rejected")));
}

TEST_F(ClientTest, ADirectiveThatTheTrainerHasOvertakenIsNeverHandedOver) {
  StartServer();
  RunOptions options = Options("run");
  options.settings.add_armed_moves("rollback");
  const auto run = Must(optatlas::Run::Start(options));
  const std::vector<Point> points = SamplePoints(1, 1000);
  LogAll(*run, std::span(points).first(300));
  for (int64_t step = 301; step < 320; ++step) run->Log(step, {{v1::COLUMN_LOSS, NAN}});
  Must(run->Flush());
  ASSERT_TRUE(Eventually([&] { return !Audited("run", v1::NOTICE_DIRECTIVE).empty(); }));
  LogAll(*run, std::span(points).subspan(200));  // It goes back by itself.
  Must(run->Flush());
  EXPECT_FALSE(run->TakeDirective());
}

TEST_F(ClientTest, AnIdFromACheckpointContinuesTheRun) {
  StartServer();
  const std::vector<Point> points = SamplePoints(1, 400);
  RunOptions options = Options("run");
  for (const auto part : {std::span(points).first(300), std::span(points).subspan(200)}) {
    const auto run = Must(optatlas::Run::Start(options));
    LogAll(*run, part);
    Must(run->Finish(options.id.empty() ? v1::RUN_PREEMPTED : v1::RUN_FINISHED, absl::Seconds(60)));
    options.id = run->id();
  }
  const v1::Run run = Must(Connect().GetRun("run"));
  EXPECT_EQ(run.activity().points(), 400);
  EXPECT_EQ(run.activity().status(), v1::RUN_FINISHED);
}

// Writers append to journals, and `optatlas send` processes deliver them, while the server and the
// uploaders are killed at random. OPTATLAS_KILLS sets how often the server is.
TEST_F(ClientTest, KillsOfServerAndUploadersLoseDoubleAndReorderNothing) {
  constexpr int kWriters = 4;
  const std::string asked = Environment("OPTATLAS_KILLS");
  const int kills = asked.empty() ? 12 : std::stoi(asked);
  const int64_t most_points = int64_t{1500} * kills;
  StartServer();

  std::vector<std::vector<Point>> model;
  std::vector<std::optional<JournalWriter>> journals;
  std::vector<std::unique_ptr<Process>> uploaders(kWriters);
  std::vector<size_t> written(kWriters);
  const auto name = [](int w) { return "run-" + std::to_string(w); };
  // An uploader would send lost records again, which must not hide the loss.
  std::vector<uint64_t> acknowledged(kWriters);
  const auto expect_no_ack_taken_back = [&](int w) {
    for (const absl::string_view line : absl::StrSplit(Must(ReadFile(In(name(w)))), '\n')) {
      v1::StreamResponse response;
      if (!FromJson(line, response).ok() || response.has_notice()) continue;
      const uint64_t offset = std::max(response.opened().offset(), response.ack().offset());
      EXPECT_GE(offset, std::exchange(acknowledged[w], offset));
    }
  };
  const auto restart_uploader = [&](int w) {
    if (std::exchange(uploaders[w], nullptr)) expect_no_ack_taken_back(w);
    uploaders[w] = Spawn({"optatlas", "send", "--follow", "--json", journals[w]->path()}, name(w));
  };
  for (int w = 0; w < kWriters; ++w) {
    model.push_back(SamplePoints(w, most_points));
    journals.emplace_back(Must(JournalWriter::Create(JournalFolder(home_.path(), server_.address),
                                                     OpenRequest(name(w), name(w)).open())));
    restart_uploader(w);
  }

  Random random(7);
  std::vector<uint64_t> audit_ids;
  for (int kill = 0; kill < kills; ++kill) {
    for (size_t burst = 0, bursts = 5 + random.Below(25); burst < bursts; ++burst) {
      for (int w = 0; w < kWriters; ++w) {
        std::string packed;
        for (size_t count = 1 + random.Below(50); count > 0; --count) {
          char bytes[kMaxPackedPointSize];
          packed.append(bytes, PackPoint(model[w][written[w]++], bytes));
        }
        Must(journals[w]->Append(PointsFrame(packed)));
      }
      absl::SleepFor(absl::Milliseconds(random.Below(20)));
    }
    const int chosen = static_cast<int>(random.Below(kWriters));
    v1::DiagnoseRequest request;
    request.set_run(name(chosen));
    if (const auto answer = Connect().Diagnose(request); answer.ok()) {
      audit_ids.push_back(answer->audit_id());
    }
    restart_uploader(static_cast<int>(random.Below(kWriters)));
    absl::SleepFor(absl::Microseconds(random.Below(60'000)));
    StopServer(SIGKILL);
    StartServer();
  }

  for (int w = 0; w < kWriters; ++w) {
    Must(journals[w]->Append(MessageFrame(CloseRequest(0))));
    EXPECT_EQ(uploaders[w]->Wait(), 0) << Must(ReadFile(In(name(w) + ".errors")));
    expect_no_ack_taken_back(w);
    EXPECT_EQ(acknowledged[w], written[w]);
    model[w].resize(written[w]);
    EXPECT_EQ(Trace(name(w)), model[w]);
  }
  EXPECT_TRUE(Journals().empty());
  EXPECT_TRUE(Must(Connect().VerifyAudit()).intact());
  EXPECT_FALSE(audit_ids.empty());
  EXPECT_TRUE(std::adjacent_find(audit_ids.begin(), audit_ids.end(), std::greater_equal()) ==
              audit_ids.end());
  for (const uint64_t id : audit_ids) {
    EXPECT_EQ(Must(Connect().ReplayAuditRecord(id)).verdict(), v1::REPLAY_MATCHES);
  }
}

}  // namespace
}  // namespace optatlas
