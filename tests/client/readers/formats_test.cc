// Tables, JSON, event files and folders.
#include <gmock/gmock.h>

#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/readers/crc32c.h"
#include "client/readers/input.h"
#include "lib/stats/random.h"
#include "tests/client/readers/logs.h"

namespace optatlas {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kFalling[] = "0:64 10:54 20:44 30:34 40:24";
constexpr char kFallingHalves[] = "0:64.5 10:54.5 20:44.5 30:34.5 40:24.5";

std::string Losses(const std::string& bytes, const ReadOptions& options = {}) {
  return ReadBytes(bytes, options).Losses();
}

TEST(Table, OwnColumnsReadBackExactly) {
  Random random(1);
  std::string text = "step";
  ForEachColumn(kAllColumns, [&](v1::Column c) { absl::StrAppend(&text, ",", ColumnName(c)); });
  const double special[] = {kNaN, HUGE_VAL, -HUGE_VAL, -0.0, 5e-324, 1.7976931348623157e308};
  std::vector<Point> points;
  for (int row = 0; row < 2000; ++row) {
    Point& point = points.emplace_back(
        row == 0 ? INT64_MAX : static_cast<int64_t>(random.Next() >> (1 + random.Below(63))));
    absl::StrAppend(&text, "\n", point.step);
    ForEachColumn(kAllColumns, [&](v1::Column column) {
      text += ',';
      if (random.Below(3) == 0) return;
      const double value = random.Below(10) == 0 ? special[random.Below(std::size(special))]
                                                 : random.Normal() * std::exp(20 * random.Normal());
      char digits[32];
      text.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
      point.Set(column, value);
    });
  }
  const Log log = ReadBytes(text);
  EXPECT_EQ(log.status, absl::OkStatus());
  EXPECT_TRUE(log.points == points);
}

TEST(Table, SpreadsheetFormsGiveTheSameResult) {
  for (const char* text : {
           "step,loss\n1000,2.5\n2000,1.25\n",
           "\xEF\xBB\xBFStep,LOSS\r\n1000,2.5\r\n\r\n,\r\n2000,1.25",
           "step,loss\r1000,2.5\r2000,1.25\r",
           "Run 7, second try\n\nstep;loss\n1.000;2,5\n2.000;1,25\n",
           "sep=,\n\"step\",\"loss\"\n\"1,000\",\"2.5\"\n\"2,000\",\"1.25\"\n",
           "step,loss\n1000,\"2,5\"\n2000,\"1,25\"\n",
           "  step ,  loss \n 1e3 , 2.5 \n 2000.0 , +1.25 \n",
           "note\tstep\tloss\n\"a\n\tb\"\t1000\t2.5\n5\" disk\t2000\t1.25\n",
           "# step loss\n1000   2.5\n# a note\n2000   1.25\n",
           "| step | loss |\n|---|---|\n| 1000 | 2.5 |\n| 2000 | 1.25 |\n",
           "step,loss\n1000,tensor(2.5)\n2000,\"tensor(1.25, device='cpu')\"\n",
           "step,loss\n1000,2.5\n1500,#N/A\nstep,loss\n2000,1.25\n",
           "step,loss,accuracy\n1000,2.5,0\n2000,1.25,0\n3000,1.",
           "Wall time,Step,Value\n1.7e9,1000,2.5\n1.8e9,2000,1.25\n",
           "key,value,step\nloss,2.5,1000\naccuracy,0.5,1000\nloss,1.25,2000\n",
           "step,phase,loss\n1000,train,2.5\n1000,val,9\n2000,train,1.25\n",
       }) {
    EXPECT_EQ(Losses(text), "1000:2.5 2000:1.25") << text;
  }
}

TEST(Table, ChoosesTheWholeTrainingLoss) {
  EXPECT_EQ(Losses("step,loss_scale,val_loss,loss_ce,total_loss\n1,8,9,1,2\n"), "1:2");
  EXPECT_EQ(Losses("step,loss,train_loss\n1,,5\n2,,4\n3,,3\n3,9,\n"), "1:5 2:4 3:3");
  EXPECT_EQ(Losses("_step,trainer/global_step,train/loss\n0,50,2\n1,100,1\n"), "50:2 100:1");
  EXPECT_EQ(Losses("epoch,loss\n0.5,2\n1.0,1\n"), "1:2 2:1");
  EXPECT_EQ(Losses("epoch,batch,loss\n1,0,4\n1,1,3\n2,0,2\n2,1,1\n"), "0:4 1:3 2:2 3:1");
}

TEST(Table, SumsPartsAndSaysSo) {
  const Log log = ReadBytes(
      "epoch,train/box_loss,train/cls_loss,val/box_loss,val/cls_loss,lr/pg0,lr/pg1\n"
      "1,1,2,3,4,0.1,0.2\n");
  EXPECT_EQ(log.Losses(), "1:3");
  EXPECT_EQ(log.Of(v1::COLUMN_EVAL_LOSS), "1:7");
  EXPECT_THAT(log.settings.source_columns(),
              ElementsAre("step = epoch", "loss = train/box_loss + train/cls_loss", "lr = lr/pg0",
                          "eval_loss = val/box_loss + val/cls_loss"));
}

TEST(Table, AsksWhereSeveralCouldBeMeant) {
  const std::string gan = "step,d_loss,g_loss\n1,1,2\n";
  EXPECT_THAT(Losses(gan), HasSubstr("--loss: \"d_loss\", \"g_loss\""));
  EXPECT_EQ(Losses(gan, {.loss = "G_Loss"}), "1:2");
  EXPECT_EQ(Losses(gan, {.loss = "d_loss + g_loss"}), "1:3");
  EXPECT_THAT(Losses(gan, {.loss = "x"}), HasSubstr("has no column \"x\"; choose with --loss"));
  EXPECT_THAT(Losses("step,loss,loss\n1,1,2\n"), HasSubstr("several columns"));

  const std::string runs = "Step,a - loss,a - loss__MIN,a - lr,b - loss,b - lr\n1,1,1,5,2,6\n";
  EXPECT_THAT(Losses(runs), HasSubstr("--loss: \"a - loss\", \"b - loss\""));
  EXPECT_EQ(ReadBytes(runs, {.loss = "b - loss"}).Of(v1::COLUMN_LR), "1:6");

  std::string stacked = "run,step,loss\n";
  for (int step = 0; step < 500; ++step) absl::StrAppend(&stacked, "a,", step, ",1\n");
  stacked += "b,0,2\n";
  EXPECT_THAT(Losses(stacked), HasSubstr("--loss: \"a - loss\", \"b - loss\""));
  EXPECT_EQ(Losses(stacked, {.loss = "b - loss"}), "0:2");
}

TEST(Table, ReadsObjectivesAndSchedules) {
  const std::string text = "step,loss,top1\n1,2,0.5\n";
  EXPECT_EQ(ReadBytes(text, {.objective = "top1"}).Of(v1::COLUMN_OBJECTIVE), "1:0.5");
  EXPECT_THAT(Losses(text, {.objective = "top5"}), HasSubstr("--objective among"));
  EXPECT_EQ(ReadBytes("step,lr\n5,0.1\n9,0\n", {.needs_loss = false}).Of(v1::COLUMN_LR),
            "5:0.1 9:0");
}

TEST(Errors, NameTheFileThePlaceAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "log is empty"},
      {"step,loss\n", "log has a header but no rows"},
      {"1,2.5\n2,2.4\n", "log has numbers but no header"},
      {"step,accuracy\n1,2\n", "log has no training loss; choose with --loss among \"accuracy\""},
      {"step 1 val_loss 2\n", "to use its evaluation loss, pass --loss \"val_loss\""},
      {"{\"loss\": [2, 1]}", "log, line 1: the loss is a list"},
      {"step,loss\n1,\n", "log has no values under \"loss\""},
      {"step,loss\n1,2\n2,oops\n", "log, line 3: \"oops\" under \"loss\" is not a number"},
      {"step,loss,lr\n1,2,oops\n2,1,0.1\n", "log, line 2: \"oops\" under \"lr\" is not a number"},
      {"step,loss\n1,2\n2,1,5\n", "log, line 3: the row has 3 cells"},
      {"step,loss\n1,2\n2,\"1\n3,1\n", "the quote that opens in line 3 is not closed"},
      {"step,loss\n-1,2\n", "log, line 2: the step is -1"},
      {"step,loss\n1.5,2\n", "log, line 2: the step is 1.5"},
      {"step,loss\n9223372036854775808,2\n", "must be a whole number from 0 to 2^63 - 1"},
      {"{\"loss\":1}\n{\"loss\":1,,}\n", "log, line 2: the JSON is damaged"},
      {"{\n\"log_history\": [\n{\"loss\": 1", "log, line 3: the JSON is cut off"},
      {"{\"a\":" + std::string(100000, '['), "nests deeper than the limit of 64"},
      {std::string(kMaxLineBytes + 1, 'x'), "line 1: the line is longer than the limit of 16 MiB"},
      {"[{\"a\":\"" + std::string(2 * kMaxLineBytes, 'x'), "longer than the limit of 16 MiB"},
      {"\x1f\x8b\x08", "log is compressed"},
      {"\x7F\x45LF\x02\x01\x03\x01", "log is a binary file"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(Losses(bytes), HasSubstr(cause));
  EXPECT_EQ(ReadPath("/no/such").status.message(), "/no/such does not exist; check the path");
}

TEST(Errors, NamesInOtherEncodingsAreReportedAsUtf8) {
  EXPECT_THAT(ReadBytes("step,\xE9 loss\n1,2\n").settings.source_columns(),
              ElementsAre("step = step", "loss = \uFFFD loss"));
}

TEST(Json, TakesPythonsNumbersAndNestedNames) {
  EXPECT_EQ(Losses(R"({"step": 1, "train": {"loss": NaN}}
{"step": 2, "train": {"loss": -Infinity}}
{"step": 3, "train": {"loss": null}}
{"step": 9223372036854775807, "train": {"loss": "1e-3"}}
{"step": 4, "train": {"lo)"),
            "1:nan 2:-inf 9223372036854775807:0.001");
  EXPECT_EQ(Losses("[[1.7e9, 5, 2.5], [1.8e9, 6, Infinity]]"), "5:2.5 6:inf");
  EXPECT_EQ(Losses(R"({"loss": 2, "global_step/max_steps": "5/100"})"), "5:2");
}

TEST(Json, RowsMarkedAsValidationAreEvaluations) {
  const Log log = ReadBytes(R"({"mode": "train", "epoch": 1, "iter": 50, "loss": 3}
{"mode": "train", "epoch": 1, "iter": 100, "loss": 2}
{"epoch": 1, "iter": 7, "loss": 9, "mode": "val"}
{"mode": "train", "epoch": 2, "iter": 50, "loss": 1}
)");
  EXPECT_EQ(log.Losses(), "50:3 100:2 150:1");
  EXPECT_EQ(log.Of(v1::COLUMN_EVAL_LOSS), "100:9");
}

TEST(Tools, Pandas) {
  for (const char* name : {"semicolons.csv", "utf16.tsv", "lines.json", "records.json"}) {
    EXPECT_EQ(ReadPath(Fixture("pandas/") + name).Losses(), kFallingHalves) << name;
  }
}

TEST(Tools, TransformersFolderGivesItsLatestStateAndPlan) {
  const Log log = ReadPath(Fixture("transformers"));
  ASSERT_EQ(log.points.size(), 8);
  EXPECT_NEAR(log.points[0].loss(), 3.986, 1e-3);
  EXPECT_EQ(log.points.back().step, 12);
  EXPECT_EQ(log.settings.planned_steps(), 12);
  EXPECT_EQ(log.settings.steps_averaged(), 2);
  EXPECT_EQ(log.Of(v1::COLUMN_BATCH_SIZE), "");
}

TEST(Tools, LightningAndKerasTables) {
  EXPECT_THAT(
      ReadPath(Fixture("lightning")).settings.source_columns(),
      ElementsAre("step = step", "loss = train_loss_step", "lr = lr-SGD", "eval_loss = val_loss"));
  EXPECT_THAT(ReadPath(Fixture("keras.csv")).Losses(),
              testing::MatchesRegex("0:0.93.* 1:0.309.* 2:0.129.*"));
}

TEST(Tools, TensorBoard) {
  const Log parts = ReadPath(Fixture("tensorboardx_parts"));
  EXPECT_EQ(parts.Losses(), kFallingHalves);
  EXPECT_THAT(parts.Of(v1::COLUMN_LR), HasSubstr("40:0.25"));
  const Log splits = ReadPath(Fixture("tensorboardx_splits"));
  EXPECT_EQ(splits.Losses(), kFalling);
  EXPECT_EQ(splits.Of(v1::COLUMN_EVAL_LOSS), "0:65 10:55 20:45 30:35 40:25");
  EXPECT_EQ(ReadPath(Fixture("tensorboard_tensors")).Losses(), "0:64 10:54 20:44 30:34 40:nan");
}

TEST(Tools, Mlflow) {
  const Log log = ReadPath(Fixture("mlflow"));
  EXPECT_EQ(log.Losses(), kFalling);
  EXPECT_EQ(log.Of(v1::COLUMN_LR), "0:0.25 10:0.25 20:0.25 30:0.25 40:0.25");
  EXPECT_EQ(ReadPath(Fixture("mlflow/metrics/train/loss")).Losses(), kFalling);
  EXPECT_EQ(Losses("1700000000000 2 0\n1700000000001 1 0\n"), "0:2 1:1");
}

TEST(Events, ChecksumMatchesTheStandard) {
  // RFC 3720, B.4: 32 zero bytes.
  EXPECT_EQ(MaskedCrc32c(std::string(32, '\0')), std::rotr(0x8A9136AAU, 15) + 0xA282EAD8U);
}

TEST(Events, AnyFlippedBitIsReportedWithItsOffset) {
  const std::string sound = BytesOf(Fixture("tensorboard_tensors/events.out.tfevents.1"));
  Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    std::string bytes = sound;
    char& byte = bytes[12 + random.Below(bytes.size() - 12)];
    byte = static_cast<char>(byte ^ (1 << random.Below(8)));
    EXPECT_THAT(Losses(bytes), AllOf(HasSubstr("log, byte "), HasSubstr("checksum")));
  }
}

TEST(Events, AHugeLengthIsRefusedAtOnce) {
  std::string bytes("\0\0\0\0\1\0\0\0", 8);
  const uint32_t checksum = MaskedCrc32c(bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), 4);
  EXPECT_THAT(Losses(bytes), HasSubstr("byte 0: the record is larger than the limit of 256 MiB"));
}

TEST(Folder, FindsTheOneLogAndListsSeveral) {
  const ScratchFolder folder;
  EXPECT_THAT(ReadPath(folder.path()).status.message(), HasSubstr("holds no log"));
  folder.Write("notes.txt", "nothing here\n");
  folder.Write("args.json", "{\n\"lr\": 0.1\n}\n");
  folder.Write("a/train.log", "step 1 loss 3\n");
  EXPECT_EQ(ReadPath(folder.path()).Losses(), "1:3");
  folder.Write("a/metrics.csv", "step,loss\n1,3.01\n");
  EXPECT_EQ(ReadPath(folder.path() + "/").Losses(), "1:3.01");
  folder.Write("b/metrics.csv", "step,loss\n1,2\n");
  EXPECT_THAT(ReadPath(folder.path()).status.message(),
              AllOf(HasSubstr("several runs"), HasSubstr("a/metrics"), HasSubstr("b/metrics")));
}

}  // namespace
}  // namespace optatlas
