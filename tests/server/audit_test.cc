#include "server/store/audit_log.h"
#include "tests/server/core_fixture.h"
#include "workloads/worlds.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;

class AuditTest : public CoreTest {
 protected:
  // Returns the id of the last of three answers.
  uint64_t ServeThree(const std::string& run = "run") {
    Open(OpenRequest(run))->Deliver(SamplePoints(1, 400));
    Diagnose(run);
    Diagnose(run);
    return Diagnose(run).audit_id();
  }

  // Appends a changed copy of a record, as a faulty or a different build would have written it.
  uint64_t AppendChanged(uint64_t id, const std::string& build) {
    StopCore();
    const auto store = Must(Store::Open(options_.data));
    AuditLog log(store->writer());
    v1::AuditRecord record = Must(log.Get(id));
    record.mutable_report()->mutable_recommendation()->set_move("something else");
    if (!build.empty()) record.set_build(build);
    Must(log.Append(record));
    return record.notice().id();
  }
};

TEST_F(AuditTest, EveryKindOfRecordReplaysAfterTheRunHasMovedOn) {
  std::vector<Point> points = SamplePoints(1, 3000);
  for (size_t i = 1200; i < 3000; ++i) points[i].Set(v1::COLUMN_LOSS, points[i].loss() + 1);
  const auto stream = Open(OpenRequest("run"));
  v1::StreamRequest move;
  move.mutable_mark()->set_move_applied("lr_down");
  move.mutable_mark()->set_step(500);
  for (size_t i = 0; i < points.size(); i += 250) {
    if (i == 500) stream->Deliver(move);
    stream->Deliver(std::span(points).subspan(i, 250));
    Diagnose("run");
  }
  stream->Post(CloseRequest(stream->acknowledged()));
  Must(stream->Ending());

  for (const v1::NoticeKind kind :
       {v1::NOTICE_RECOMMENDATION_SERVED, v1::NOTICE_EVENT_RAISED, v1::NOTICE_EVENT_UPDATED,
        v1::NOTICE_MOVE_APPLIED, v1::NOTICE_STATUS_CHANGED}) {
    EXPECT_FALSE(Audited(kind).empty()) << v1::NoticeKind_Name(kind);
  }
  for (uint64_t id = 1; id <= Verify().records(); ++id) {
    EXPECT_EQ(Replay(id).verdict(), v1::REPLAY_MATCHES) << id << ": " << Replay(id).detail();
  }
}

TEST_F(AuditTest, BackgroundDiagnosisAddsARecordOnlyWhenSomethingChanges) {
  Open(OpenRequest("run"))->Deliver(WorldPoints(CurvatureWorld()));
  ASSERT_TRUE(Eventually([&] { return GetRun("run").has_standing(); }));
  ASSERT_EQ(Audited(v1::NOTICE_CEILING_CHANGED).size(), 1);
  EXPECT_EQ(Audited(v1::NOTICE_CEILING_CHANGED)[0].label(), v1::CEILING_CURVATURE);

  const uint64_t records = Verify().records();
  Must(core().Refresh(1));
  StopCore();
  Must(core().Refresh(1));
  EXPECT_EQ(Verify().records(), records);
}

TEST_F(AuditTest, ReplayTellsADifferenceFromAnotherBuild) {
  const uint64_t id = ServeThree();
  const v1::Replay differs = Replay(AppendChanged(id, ""));
  EXPECT_EQ(differs.verdict(), v1::REPLAY_DIFFERS);
  EXPECT_THAT(differs.detail(), HasSubstr("recommendation.move"));
  EXPECT_EQ(Replay(AppendChanged(id, "0.0.1+old")).verdict(), v1::REPLAY_OTHER_BUILD);
}

TEST_F(AuditTest, VerifyFindsEachKindOfTampering) {
  ServeThree();
  StopCore();
  const Path original = options_.data;
  int copies = 0;
  for (const auto& [sql, problem] :
       {std::pair("UPDATE audit SET body = body || x'00' WHERE id = 2", "record 2 was edited"),
        {"UPDATE audit SET kind = 9 WHERE id = 2", "record 2 was edited"},
        {"UPDATE audit SET body = NULL WHERE id = 2", "record 2 was erased"},
        {"DELETE FROM audit WHERE id = 2", "record 2 is missing"},
        {"DELETE FROM audit WHERE id >= 3", "record 3 is missing"}}) {
    options_.data = folder_.path() / std::to_string(++copies);
    std::filesystem::copy(original, options_.data);
    Tamper(sql);
    EXPECT_THAT(Verify().problem(), HasSubstr(problem)) << sql;
  }
}

TEST_F(AuditTest, AnExpectedHeadExposesACleanTruncation) {
  ServeThree();
  const std::string head = Verify().head();
  Diagnose("run");
  EXPECT_TRUE(Verify(head).intact());
  Tamper("DELETE FROM audit WHERE id > 1; UPDATE sqlite_sequence SET seq = 1");
  EXPECT_TRUE(Verify().intact());
  EXPECT_FALSE(Verify(head).intact());
}

TEST_F(AuditTest, DeletingErasesTheRunAndKeepsTheChain) {
  const uint64_t kept = ServeThree("kept"), erased = ServeThree("run");
  const auto stream = Open(OpenRequest("run"));
  v1::StreamRequest mark;
  mark.mutable_mark()->set_checkpoint_saved("/a/secret/path");
  stream->Deliver(mark);
  Diagnose("run");
  const std::string head = Verify().head();

  v1::RunRequest request;
  request.set_run("run");
  Must(queries::DeleteRun(core(), request));
  EXPECT_TRUE(absl::IsNotFound(stream->Ending()));
  EXPECT_TRUE(absl::IsNotFound(Open(OpenRequest("run"))->Ending()));
  EXPECT_TRUE(absl::IsNotFound(queries::GetRun(core(), request).status()));
  EXPECT_TRUE(Verify(head).intact());
  EXPECT_EQ(Replay(erased).verdict(), v1::REPLAY_INPUTS_DELETED);
  EXPECT_EQ(Replay(kept).verdict(), v1::REPLAY_MATCHES);
  StopCore();
  EXPECT_EQ(Must(ReadFile(options_.data / "optatlas.db")).find("secret"), std::string::npos);
}

TEST_F(AuditTest, RetentionDeletesOnlyRunsThatHaveEnded) {
  options_.retention = absl::Milliseconds(1);
  options_.refresh = absl::ZeroDuration();
  ServeThree("running");
  const auto stream = Open(OpenRequest("ended"));
  stream->Post(CloseRequest(0));
  EXPECT_TRUE(Eventually([&] { return Audited(v1::NOTICE_RUN_DELETED).size() == 1; }));
  EXPECT_EQ(Audited(v1::NOTICE_RUN_DELETED)[0].run_name(), "ended");
  EXPECT_EQ(Trace("running").size(), 400);
  EXPECT_TRUE(Verify().intact());
}

TEST_F(AuditTest, PagesCoverEveryRecordOnce) {
  ServeThree("other");
  ServeThree("run");
  v1::ListAuditRecordsRequest request;
  request.set_run("run");
  request.set_page_size(2);
  std::vector<uint64_t> served;
  do {
    const auto page = Must(queries::ListAuditRecords(core(), request));
    for (const v1::AuditRecord& record : page.records()) {
      EXPECT_EQ(record.notice().run_name(), "run");
      if (record.notice().kind() == v1::NOTICE_RECOMMENDATION_SERVED)
        served.push_back(record.notice().id());
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  ASSERT_EQ(served.size(), 3);
  EXPECT_TRUE(served[0] < served[1] && served[1] < served[2]);
}

}  // namespace
}  // namespace optatlas
