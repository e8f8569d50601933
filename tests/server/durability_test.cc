#include <thread>

#include "tests/server/core_fixture.h"
#include "tests/server/faulty_disk.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;

constexpr int kWriters = 3;
constexpr int kPoints = 6000;

class DurabilityTest : public CoreTest {
 protected:
  ~DurabilityTest() override { StopCore(); }

  // Each writer goes on until its stream ends or it has sent all. Returns what each has had
  // acknowledged.
  std::vector<uint64_t> Write(uint64_t seed) {
    Core& server = core();
    std::vector<uint64_t> acknowledged(kWriters);
    std::vector<std::jthread> writers;
    writers.reserve(kWriters);
    for (int w = 0; w < kWriters; ++w) {
      writers.emplace_back([&, w] {
        const std::vector<Point> points = SamplePoints(w, kPoints);
        const auto stream = FakeStream::Open(server, OpenRequest(std::to_string(w)));
        Random random(seed + w);
        for (bool open = true; open && stream->acknowledged() < kPoints;) {
          const auto rest = std::span(points).subspan(stream->acknowledged());
          open = stream->Deliver(rest.first(std::min(rest.size(), 1 + random.Below(1200))));
        }
        acknowledged[w] = stream->acknowledged();
      });
    }
    writers.clear();
    return acknowledged;
  }

  // Each run must hold a beginning of its points, no shorter than was acknowledged.
  void ExpectKept(const std::vector<uint64_t>& acknowledged) {
    for (int w = 0; w < kWriters; ++w) {
      const uint64_t offset = Open(OpenRequest(std::to_string(w)))->opened().offset();
      EXPECT_GE(offset, acknowledged[w]);
      EXPECT_EQ(Trace(std::to_string(w)), SamplePoints(w, static_cast<int64_t>(offset)));
    }
    EXPECT_TRUE(Verify().intact());
    const Store::Reader reader = Must(core().store().Read());
    EXPECT_EQ(Must(reader->Integer("SELECT integrity_check = 'ok' FROM pragma_integrity_check")),
              1);
  }

  std::string StartFailure() { return std::string(Core::Start(options_).status().message()); }
};

TEST_F(DurabilityTest, WhatWasAcknowledgedSurvivesALossOfPower) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const Path remains = folder_.path() / ("remains-" + std::to_string(seed));
    std::vector<uint64_t> acknowledged;
    uint64_t audit_id = 0;
    {
      FaultyDisk disk;
      options_.data = folder_.path() / std::to_string(seed);
      Open(OpenRequest("asked"))->Deliver(SamplePoints(9, 10));
      audit_id = Diagnose("asked").audit_id();
      disk.FailAfter(static_cast<int64_t>(random.Below(600)), SQLITE_IOERR);
      acknowledged = Write(seed);
      disk.FailAfter(0, SQLITE_IOERR);
      disk.WriteRemains(remains, random);
      StopCore();
    }
    options_.data = remains;
    ExpectKept(acknowledged);
    EXPECT_EQ(Replay(audit_id).verdict(), v1::REPLAY_MATCHES);
    StopCore();
  }
}

TEST_F(DurabilityTest, AFullOrFailingDiskStopsAcknowledgementsUntilItIsMended) {
  for (const int code : {SQLITE_FULL, SQLITE_IOERR}) {
    for (const int operations : {0, 7, 60, 150}) {
      FaultyDisk disk;
      options_.data = folder_.path() / std::to_string(code * 1000 + operations);
      core();
      disk.FailAfter(operations, code);
      const std::vector<uint64_t> acknowledged = Write(operations);
      EXPECT_LT(*std::min_element(acknowledged.begin(), acknowledged.end()), kPoints);
      EXPECT_THAT(std::string(core().recorder().health().message()), HasSubstr("disk"));
      EXPECT_TRUE(absl::IsUnavailable(Open(OpenRequest("another"))->Ending()));

      disk.Mend();
      EXPECT_TRUE(Eventually([&] { return core().recorder().health().ok(); }));
      ExpectKept(acknowledged);
      EXPECT_THAT(Write(1), testing::Each(kPoints));
      ExpectKept({kPoints, kPoints, kPoints});
      StopCore();
    }
  }
}

TEST_F(DurabilityTest, RefusesAFolderThatIsInUse) {
  core();
  EXPECT_THAT(StartFailure(), HasSubstr("another server"));
}

TEST_F(DurabilityTest, RefusesANewerOrForeignDatabase) {
  core();
  Tamper("PRAGMA user_version = 999");
  EXPECT_THAT(StartFailure(), HasSubstr("upgrade optatlas"));
  Tamper("PRAGMA application_id = 1");
  EXPECT_THAT(StartFailure(), HasSubstr("not an optatlas database"));
}

TEST_F(DurabilityTest, ReportsADamagedDatabaseAndLeavesItAsItIs) {
  Write(1);
  StopCore();
  const Path path = options_.data / "optatlas.db";
  const std::string whole = Must(ReadFile(path));
  for (const std::string& damaged : {"junk" + whole, whole.substr(0, whole.size() / 2)}) {
    Must(WriteFile(path, damaged));
    EXPECT_THAT(StartFailure(), HasSubstr("is damaged"));
    EXPECT_EQ(Must(ReadFile(path)), damaged);
  }
}

TEST_F(DurabilityTest, ADamagedChunkIsReportedAndHarmsNoOtherRun) {
  Write(1);
  Tamper(
      "UPDATE chunks SET chunk = substr(chunk, 1, 50) || 'xx' || substr(chunk, 53) "
      "WHERE position = 0 AND run = (SELECT key FROM runs WHERE name = '0')");
  EXPECT_THROW(Trace("0"), std::runtime_error);
  EXPECT_TRUE(absl::IsDataLoss(Open(OpenRequest("0"))->Ending()));
  EXPECT_TRUE(Open(OpenRequest("new"))->Deliver(SamplePoints(1, 5)));
  EXPECT_EQ(Trace("1").size(), kPoints);
}

TEST_F(DurabilityTest, ABackupMadeWhileWritingRestoresWhole) {
  const Path backup = folder_.path() / "backup.db";
  Open(OpenRequest("early"))->Deliver(SamplePoints(9, 100));
  const uint64_t audit_id = Diagnose("early").audit_id();
  std::jthread writers([&] { Write(1); });
  Must(Store::Backup(options_.data, backup));
  writers.join();
  EXPECT_TRUE(absl::IsAlreadyExists(Store::Backup(options_.data, backup)));
  StopCore();
  EXPECT_TRUE(absl::IsAlreadyExists(Store::Restore(backup, options_.data)));

  options_.data = folder_.path() / "restored";
  Must(Store::Restore(backup, options_.data));
  ExpectKept({0, 0, 0});
  EXPECT_EQ(Replay(audit_id).verdict(), v1::REPLAY_MATCHES);
}

TEST_F(DurabilityTest, EveryFileIsPrivateToItsOwner) {
  Write(1);
  Must(Store::Backup(options_.data, folder_.path() / "backup.db"));
  using std::filesystem::perms;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path())) {
    EXPECT_EQ(entry.status().permissions() & ~perms::owner_all, perms::none) << entry.path();
  }
}

// Each fixture was written by a server of that format, from the journal of the same name.
TEST_F(DurabilityTest, OpensADatabaseOfEveryFormat) {
  for (int version = 1; version <= Store::kFormatVersion; ++version) {
    const std::string name = "format-" + std::to_string(version);
    options_.data = folder_.path() / name;
    Must(MakeFolder(options_.data));
    Must(WriteFile(options_.data / "optatlas.db", ""));
    Tamper(Must(ReadFile(Path(OPTATLAS_TESTS_DIR) / "fixtures" / (name + ".sql"))));
    EXPECT_EQ(Trace("fixture"), FixturePoints());
    EXPECT_EQ(GetRun("fixture").settings().optimizer(), "sgd");
    EXPECT_EQ(GetRun("fixture").activity().status(), v1::RUN_FINISHED);
    EXPECT_EQ(Diagnose("fixture").report().trace().points(), 40);
    EXPECT_EQ(Audited(v1::NOTICE_MOVE_APPLIED).size(), 1);
    EXPECT_TRUE(Verify().intact());
  }
}

}  // namespace
}  // namespace optatlas
