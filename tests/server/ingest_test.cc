#include <thread>

#include "common/limits.h"
#include "lib/report/report.h"
#include "lib/stats/random.h"
#include "lib/trace/batch.h"
#include "tests/server/core_fixture.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;
using IngestTest = CoreTest;

v1::StreamRequest RankOpen(int rank, uint64_t started_ms = 1000) {
  v1::StreamRequest request = OpenRequest("run", std::to_string(rank + started_ms));
  request.mutable_open()->set_rank(rank);
  request.mutable_open()->set_ranks(2);
  request.mutable_open()->set_started_ms(started_ms);
  return request;
}

TEST_F(IngestTest, ConcurrentWritersWithRepeatsAndRestartsStoreEachPointOnce) {
  constexpr int kWriters = 6, kRounds = 3, kPoints = 9000;
  for (int round = 1; round <= kRounds; ++round) {
    Core& server = core();
    std::vector<std::jthread> writers;
    writers.reserve(kWriters);
    for (int w = 0; w < kWriters; ++w) {
      writers.emplace_back([&, w] {
        const std::string name = std::to_string(w);
        const std::vector<Point> points = SamplePoints(w, kPoints * round / kRounds);
        const auto stream = FakeStream::Open(server, OpenRequest(name));
        Random random(w + round);
        for (size_t sent = stream->opened().offset(); sent < points.size();) {
          const size_t first = sent - random.Below(std::min<size_t>(sent, 20) + 1);
          sent = std::min(points.size(), sent + 1 + random.Below(w == 0 ? 3000 : 100));
          stream->Post(BatchRequest(first, std::span(points).subspan(first, sent - first)));
          if (random.Below(20) == 0 && stream->acknowledged() > 0) Diagnose(name);
        }
        EXPECT_TRUE(Eventually([&] { return stream->acknowledged() == points.size(); }));
      });
    }
    writers.clear();
    StopCore();
  }
  for (int w = 0; w < kWriters; ++w) {
    const std::vector<Point> points = SamplePoints(w, kPoints);
    RecordDigest digest;
    for (const Point& point : points) digest.Add(point);
    EXPECT_EQ(Open(OpenRequest(std::to_string(w)))->opened().digest(), digest.value());
    EXPECT_EQ(Trace(std::to_string(w)), points);
    EXPECT_EQ(Diagnose(std::to_string(w)).report().DebugString(),
              Must(MakeReport(ViewOf(points))).DebugString());
  }
  EXPECT_TRUE(Verify().intact());
}

TEST_F(IngestTest, ALongRunGivesTheSameReportFromItsSavedStateAsFromItsLog) {
  const std::vector<Point> points = SamplePoints(1, 150'000);
  const auto stream = Open(OpenRequest("run"));
  for (size_t i = 0; i < points.size(); i += 50'000)
    stream->Deliver(std::span(points).subspan(i, 50'000));
  const v1::DiagnoseResponse live = Diagnose("run");
  for (const char* change :
       {"", "UPDATE saved_runs SET saved = 'junk'", "UPDATE saved_runs SET build = 'old'"}) {
    Tamper(change);
    EXPECT_EQ(Diagnose("run").report().DebugString(), live.report().DebugString()) << change;
    EXPECT_EQ(Open(OpenRequest("run"))->opened().offset(), points.size());
    EXPECT_EQ(Diagnose("run").report().DebugString(), live.report().DebugString()) << change;
  }
  EXPECT_EQ(Replay(live.audit_id()).verdict(), v1::REPLAY_MATCHES);
}

TEST_F(IngestTest, EveryStreamInACrowdIsAcknowledgedInTheEndAndGivenAPace) {
  const std::vector<Point> points = SamplePoints(1, 2);
  const auto early = Open(OpenRequest("early"));
  ASSERT_TRUE(early->Deliver(points));
  EXPECT_EQ(early->pace_ms(), 0);
  std::vector<std::shared_ptr<FakeStream>> crowd(299);
  for (size_t i = 0; i < crowd.size(); ++i) {
    (crowd[i] = std::make_shared<FakeStream>(core()))->Post(OpenRequest(std::to_string(i)));
  }
  for (uint64_t sent = 0; sent < points.size(); ++sent) {
    for (const auto& stream : crowd) stream->Post(BatchRequest(sent, {&points[sent], 1}));
    for (const auto& stream : crowd) {
      ASSERT_TRUE(Eventually([&] { return stream->acknowledged() == sent + 1; }));
    }
  }
  EXPECT_EQ(crowd[0]->pace_ms(), 150);

  v1::StreamRequest open = OpenRequest("wide");
  open.mutable_open()->set_ranks(10'000);
  const auto rank = Open(open);
  ASSERT_TRUE(rank->Deliver(points));
  EXPECT_EQ(rank->pace_ms(), 100);  // Or its steps would overflow the sealer.
}

TEST_F(IngestTest, RefusesAGap) {
  const auto stream = Open(OpenRequest("run"));
  stream->Post(BatchRequest(1, SamplePoints(1, 3)));
  EXPECT_TRUE(absl::IsOutOfRange(stream->Ending()));
  EXPECT_TRUE(Trace("run").empty());
}

TEST_F(IngestTest, ABadRecordUsesUpItsOffsetAndPoisonsNothing) {
  const std::vector<Point> points = SamplePoints(1, 6);
  const auto stream = Open(OpenRequest("run"));
  v1::StreamRequest malformed = BatchRequest(0, points), settings, oversized;
  malformed.mutable_batch()->mutable_columns(0)->add_values(1);
  settings.mutable_settings()->set_momentum(7);
  oversized.mutable_batch()->mutable_steps()->Resize(kMaxBatchRows + 1, 1);
  for (const auto& bad : {malformed, settings, oversized, v1::StreamRequest()}) {
    EXPECT_TRUE(stream->Deliver(bad));
  }
  std::vector<Point> mixed = points;
  mixed.insert(mixed.begin() + 2, Point(-5, {{v1::COLUMN_LOSS, 1}}));
  EXPECT_TRUE(stream->Deliver(mixed));

  EXPECT_EQ(Trace("run"), points);
  EXPECT_EQ(GetRun("run").activity().rejected(), 6 + 1 + (kMaxBatchRows + 1) + 1 + 1);
  EXPECT_THAT(stream->rejection(), HasSubstr("momentum"));
  EXPECT_THAT(stream->rejection(), HasSubstr("step -5"));
}

TEST_F(IngestTest, RefusesAnOpenBeyondTheLimits) {
  const std::function<void(v1::Open&)> faults[] = {
      [](v1::Open& open) { open.set_name(std::string(kMaxNameBytes + 1, 'x')); },
      [](v1::Open& open) { open.set_name("two\nlines"); },
      [](v1::Open& open) { open.clear_writer_id(); },
      [](v1::Open& open) { open.set_ranks(kMaxRanks + 1); },
      [](v1::Open& open) { open.set_rank(1); }};
  for (const auto& fault : faults) {
    v1::StreamRequest request = OpenRequest("run");
    fault(*request.mutable_open());
    EXPECT_TRUE(absl::IsInvalidArgument(Open(request)->Ending()));
  }
  EXPECT_EQ(Must(queries::ListRuns(core(), {})).runs_size(), 0);
}

TEST_F(IngestTest, ATakenNameMakesANewRunUnlessContinuingIsAskedFor) {
  const std::string name = "'); DROP TABLE runs; --";
  v1::StreamRequest request = OpenRequest(name);
  EXPECT_EQ(Open(request)->opened().name(), name);
  request.mutable_open()->set_run_id("second");
  EXPECT_EQ(Open(request)->opened().name(), name + "-2");
  request.mutable_open()->set_run_id("third");
  request.mutable_open()->set_writer_id("another");
  request.mutable_open()->set_continue_named(true);
  EXPECT_EQ(Open(request)->opened().run_id(), "second");
}

TEST_F(IngestTest, AResumeSupersedesPointsButYesterdaysJournalDoesNot) {
  const std::vector<Point> points = SamplePoints(1, 500);
  const auto open_at = [&](uint64_t started_ms) {
    v1::StreamRequest request = OpenRequest("run", std::to_string(started_ms));
    request.mutable_open()->set_started_ms(started_ms);
    return Open(request);
  };
  open_at(2000)->Deliver(points);
  open_at(3000)->Deliver(std::span(points).subspan(300, 50));
  EXPECT_EQ(GetRun("run").activity().points(), 350);

  const auto late = open_at(1000);
  EXPECT_TRUE(late->opened().superseded());
  late->Deliver(std::span(points).first(10));
  late->Post(CloseRequest(10, v1::RUN_FAILED));
  Must(late->Ending());
  EXPECT_EQ(GetRun("run").activity().last_step(), 350);
  EXPECT_EQ(GetRun("run").activity().status(), v1::RUN_RUNNING);
  EXPECT_EQ(Trace("run").size(), 550);
}

TEST_F(IngestTest, RanksMergeAcrossARestartAndFinishTogether) {
  const std::vector<Point> points = SamplePoints(1, 100);
  const auto first = Open(RankOpen(0));
  first->Deliver(points);
  first->Post(CloseRequest(100));
  Must(first->Ending());
  EXPECT_EQ(GetRun("run").activity().status(), v1::RUN_RUNNING);
  EXPECT_TRUE(Trace("run").empty());

  StopCore();
  const auto second = Open(RankOpen(1, 1500));
  second->Deliver(points);
  second->Post(CloseRequest(100));
  Must(second->Ending());
  EXPECT_EQ(Trace("run"), points);
  EXPECT_EQ(GetRun("run").activity().status(), v1::RUN_FINISHED);
}

TEST_F(IngestTest, ADeadRankDoesNotStallTheRun) {
  options_.rank_wait = absl::Milliseconds(50);
  const std::vector<Point> points = SamplePoints(1, 100);
  Open(RankOpen(0))->Deliver(points);
  StopCore();
  EXPECT_TRUE(Eventually([&] { return Trace("run") == points; }));
  Open(RankOpen(1))->Deliver(SamplePoints(2, 100));
  EXPECT_EQ(Trace("run"), points);
}

TEST_F(IngestTest, AFailedRankFailsTheRunOnceWhateverTheOthersStillSend) {
  const auto first = Open(RankOpen(0)), second = Open(RankOpen(1));
  first->Post(CloseRequest(0, v1::RUN_FAILED));
  Must(first->Ending());
  second->Deliver(SamplePoints(1, 5));
  EXPECT_EQ(GetRun("run").activity().status(), v1::RUN_FAILED);
  EXPECT_EQ(Audited(v1::NOTICE_STATUS_CHANGED).size(), 1);
}

TEST_F(IngestTest, ADirectiveRestsOnTheNewestAttemptAndGoesOnlyToIt) {
  std::vector<Point> points = SamplePoints(1, 300);
  for (Point& point : std::span(points).last(20)) point.Set(v1::COLUMN_LOSS, NAN);
  const auto open_as = [&](const char* writer) {
    v1::StreamRequest request = OpenRequest("run", writer);
    request.mutable_open()->mutable_settings()->add_armed_moves("rollback");
    return Open(request);
  };
  const auto directives = [&](FakeStream& stream) {
    Must(core().Refresh(1));
    const auto notices = stream.notices();
    return std::count_if(notices.begin(), notices.end(), [](const v1::Notice& notice) {
      return notice.kind() == v1::NOTICE_DIRECTIVE;
    });
  };
  const auto first = open_as("first");
  first->Deliver(points);
  EXPECT_EQ(directives(*first), 1);
  const auto second = open_as("second");
  EXPECT_EQ(directives(*second), 0);
  second->Deliver(std::span(points).subspan(100));
  EXPECT_EQ(directives(*second), 1);
  EXPECT_EQ(directives(*first), 1);
}

TEST_F(IngestTest, ASilentRunIsMarkedStalledUntilItReturns) {
  options_.stall_after = absl::Milliseconds(100);
  const std::vector<Point> points = SamplePoints(1, 2);
  const auto stream = Open(OpenRequest("run"));
  stream->Deliver(std::span(points).first(1));
  EXPECT_TRUE(Eventually([&] { return GetRun("run").activity().status() == v1::RUN_STALLED; }));
  stream->Deliver(std::span(points).last(1));
  EXPECT_EQ(GetRun("run").activity().status(), v1::RUN_RUNNING);
  EXPECT_EQ(Audited(v1::NOTICE_STATUS_CHANGED).back().status(), v1::RUN_RUNNING);
}

TEST_F(IngestTest, ANoticeComesWithItsBatchAndAgainAfterAReconnectUntilItIsSeen) {
  std::vector<Point> points = SamplePoints(1, 300);
  points.back().Set(v1::COLUMN_LOSS, NAN);
  const auto has_event = [](const FakeStream& stream) {
    const auto notices = stream.notices();
    const auto event = std::find_if(notices.begin(), notices.end(), [](const v1::Notice& notice) {
      return notice.event().kind() == v1::EVENT_NON_FINITE;
    });
    return event == notices.end() ? 0 : event->id();
  };
  const auto stream = Open(OpenRequest("run"));
  stream->Deliver(points);
  const uint64_t id = has_event(*stream);
  ASSERT_NE(id, 0);

  StopCore();
  v1::StreamRequest request = OpenRequest("run");
  const auto again = Open(request);
  EXPECT_TRUE(Eventually([&] { return has_event(*again) == id; }));
  request.mutable_open()->set_after_notice(id);
  const auto caught_up = Open(request);
  caught_up->Deliver(std::vector{Point(300)});
  EXPECT_EQ(has_event(*caught_up), 0);
  EXPECT_EQ(Audited(v1::NOTICE_EVENT_RAISED).size(), 1);
}

TEST_F(IngestTest, AReportUsesTheSiblingsOfItsGroupAndPinsThem) {
  for (const auto& [name, model] : {std::pair("a", "small"), {"b", "small"}, {"c", "large"}}) {
    v1::StreamRequest request = OpenRequest(name);
    request.mutable_open()->mutable_settings()->set_group("sweep");
    request.mutable_open()->mutable_settings()->set_model(model);
    Open(request)->Deliver(SamplePoints(name[0], 500));
  }
  v1::AuditRecordRequest request;
  request.set_id(Diagnose("a").audit_id());
  const v1::AuditRecord record = Must(queries::GetAuditRecord(core(), request));
  ASSERT_EQ(record.inputs_size(), 2);
  EXPECT_EQ(record.inputs(1).run_id(), "id-b");

  Open(OpenRequest("b"))->Deliver(std::span<const Point>(SamplePoints('b', 900)).subspan(500));
  EXPECT_EQ(Replay(request.id()).verdict(), v1::REPLAY_MATCHES);
  v1::RunRequest sibling;
  sibling.set_run("b");
  Must(queries::DeleteRun(core(), sibling));
  EXPECT_EQ(Replay(request.id()).verdict(), v1::REPLAY_INPUTS_DELETED);
}

TEST(Scheduler, TakesUrgentRunsFirstAndEachRunOnce) {
  Metrics metrics;
  Scheduler scheduler(metrics);
  for (const auto& [run, urgent] :
       {std::pair(1, false), {2, false}, {1, false}, {3, true}, {2, true}}) {
    scheduler.Ask(run, urgent);
  }
  std::vector<RunKey> order;
  std::atomic<int> done = 0;
  scheduler.Start(1, [&](RunKey run) {
    order.push_back(run);
    return ++done > 0;
  });
  EXPECT_TRUE(Eventually([&] { return done == 3; }));
  scheduler.Stop();
  EXPECT_THAT(order, testing::ElementsAre(3, 2, 1));
}

}  // namespace
}  // namespace optatlas
