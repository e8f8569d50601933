#include <gmock/gmock.h>

#include "tests/client/readers/logs.h"

namespace optatlas {
namespace {

using testing::HasSubstr;

struct Case {
  const char* name;
  const char* text;
  const char* losses;
  const char* evaluations = "";
  int64_t planned_steps = 0;
};

// Each has the layout of the named tool's output, with made-up values.
constexpr Case kCases[] = {
    {"nanoGPT",
     "max_iters = 600\nstep 0: train loss 9.1, val loss 9.2\niter 0: loss 4.5, time 22.1ms\n"
     "iter 10: loss nan, time 21.0ms, mfu -100.00%\niter 20: loss -inf, time 9ms\n",
     "0:4.5 10:nan 20:-inf", "0:9.2", 600},
    {"llmc_file", "s:0 tel:9.5\ns:0 trl:4.5 lr:0.1 norm:3\ns:1 trl:4.25\ns:1 eval:0.25\n",
     "0:4.5 1:4.25", "0:9.5"},
    {"llmc_console",
     "| learning rate (LR) | 3.0e-04 |\nval loss 9.9\n"
     "step    1/80 | loss 4.5 (+nanz)| norm 1.5 (+nanz)| lr 3.00e-04 | 44.5 ms | 900 tok/s\n"
     "step    2/80 | loss 4.25 (-1.2z)| norm 1.5 (+0.1z)| lr 3.00e-04 | 44.5 ms | 900 tok/s\n"
     "val loss 9.5\n",
     "1:4.5 2:4.25", "2:9.5", 80},
    {"bare_words", "0 val 9.5\n0 hella 0.25\n0 train 4.5\n1 train 4.25\n", "0:4.5 1:4.25", "0:9.5"},
    {"leading_step", "10 | loss 4.5 | 80.7ms\n20 | loss 4.25 | 80.1ms\n", "10:4.5 20:4.25"},
    {"Megatron",
     "  min_loss_scale ........ 1.0\n"
     " [2025-01-02 03:04:05] iteration   10/  900 | elapsed time per iteration (ms): 84.6 |"
     " lm loss: 4.5E+00 | load_balancing_loss: 1.0E+00 | loss scale: 8.0 |"
     " number of nan iterations:   0 |\n"
     " iteration   20/  900 | loss scale: 4.0 | number of skipped iterations:  10 |\n"
     " iteration   30/  900 | lm loss: 4.25E+00 | loss scale: 4.0 |\n"
     " validation loss at iteration 30 | lm loss value: 9.5E+00 | lm loss PPL: 1.3E+04 |\n",
     "10:4.5 30:4.25", "30:9.5", 900},
    {"torchtitan",
     "[rank0]:2025-01-02 03:04:05,678 - root - INFO - \x1b[31mstep: 1,000  \x1b[32mloss:  4.5  "
     "\x1b[34mtps: 2,280\x1b[39m\n[rank0]:step: 1,010  loss: 4.25\n[rank1]:step: 1,000  loss: 4.5\n"
     "[rank0]:\x1b[33mvalidate step: 1,010  \x1b[32mloss:  9.5\n",
     "1000:4.5 1010:4.25", "1010:9.5"},
    {"fairseq",
     "2020-01-02 03:04:05 | INFO | train_inner | epoch 001:  100 / 250 loss=4.5, nll_loss=4, "
     "num_updates=100, loss_scale=8\n"
     "2020-01-02 03:04:06 | INFO | train_inner | epoch 001:  200 / 250 loss=4.25, num_updates=200\n"
     "2020-01-02 03:04:07 | INFO | valid | epoch 001 | valid on 'valid' subset | loss 9.5 | "
     "num_updates 250 | best_loss 9.1\n"
     "2020-01-02 03:04:08 | INFO | train | epoch 001 | loss 7 | num_updates 250\n"
     "2020-01-02 03:04:09 | INFO | train_inner | epoch 002:   50 / 250 loss=4, num_updates=300\n",
     "100:4.5 200:4.25 300:4", "250:9.5"},
    {"mmengine",
     "    loss_cls=dict(type='Focal', loss_weight=1.0),\n"
     "01/08 08:55:39 - mmengine - INFO - Epoch(train)  [3][ 50/120]  base_lr: 1e-02 lr: 1e-03  "
     "eta: 2 days, 7:32:05  loss: 4.5  loss_cls: 4  loss_bbox: 0.5\n"
     "01/08 08:55:40 - mmengine - INFO - Epoch(val) [3][9/9]  accuracy/top1: 45.1\n"
     "01/08 08:55:41 - mmengine - INFO - Epoch(train)  [4][100/120]  loss: 4.25  loss_cls: 4\n",
     "290:4.5 460:4.25"},
    {"mmengine_iterations",
     "11/23 03:46:19 - mmengine - INFO - Iter(train) [  50/4000]  loss: 4.5  decode.loss_ce: 4\n"
     "11/23 03:46:20 - mmengine - INFO - Iter(val) [50/60]  eta: 0:00:01\n"
     "11/23 03:46:21 - mmengine - INFO - Iter(train) [ 100/4000]  loss: 4.25  decode.loss_ce: 4\n",
     "50:4.5 100:4.25", "", 4000},
    {"mmdetection",
     "2022-06-07 16:41:17,697 - mmdet - INFO - Epoch [1][10/25]\tlr: 2e-03, loss_cls: 4, loss: "
     "4.5\n"
     "2022-06-07 16:41:18,001 - mmdet - INFO - Epoch [2][10/25]\tlr: 2e-03, loss: 4.25\n",
     "10:4.5 35:4.25"},
    {"detectron2",
     "[11/23 03:46:19 d2.utils.events]:  eta: 0:10:00  iter: 19  total_loss: 4.5  loss_cls: 1\n",
     "19:4.5"},
    {"timm",
     "Train: 0 [   0/100 (  0%)]  Loss: 4.5 (4.5)  Time: 1.2s,  83.1/s  LR: 1.0e-04\n"
     "Test: [   0/9]  Time: 0.5 (0.5)  Loss:  8.0 (8.0)\nTest: [   9/9]  Loss:  11.0 (9.5)\n"
     "Train: 1 [  50/100 ( 50%)]  Loss: 4.25 (4.4)\n",
     "0:4.5 150:4.25", "0:9.5"},
    {"pytorch_tutorial", "[1,  2000] loss: 4.5\n[1,  4000] loss: 4.25\n[2,  2000] loss: 4\n",
     "2000:4.5 4000:4.25 6000:4"},
    {"steps_within_epochs",
     "Epoch [1/5], Step [300/600], Loss: 4.5\nEpoch 1 average loss: 7\n"
     "Epoch [2/5], Step [300/600], Loss: tensor(4.25, device='cuda:0')\n"
     "Epoch [2/5], Step [600/600], Loss: 4\n",
     "300:4.5 900:4.25 1200:4", "", 3000},
    {"resume", "epoch 1 step 10 loss 4.5\nepoch 2 step 20 loss 4.25\nepoch 1 step 10 loss 4\n",
     "10:4.5 20:4.25 10:4"},
    {"epochs_on_their_own_lines",
     "Epoch 0/24\n-----\ntrain Loss: 4.5 Acc: 0.1\nval Loss: 9.5 Acc: 0.1\n"
     "Epoch 1/24\n-----\ntrain Loss: 4.25 Acc: 0.2\n",
     "0:4.5 1:4.25", "0:9.5", 24},
    {"validation_then_training", "epoch 1 | val acc 0.5 | loss 4.5\nepoch 2 | loss 4.25\n",
     "1:4.5 2:4.25"},
    {"bars_without_epochs",
     "\r 50%|#  | 1/2 [00:01<00:01, 1.0it/s, loss=4.5]\r100%|###| 2/2 [00:02<00:00, loss=4.25]\n"
     "\r 50%|#  | 1/2 [00:01<00:01, 1.0it/s, loss=4]\n",
     "1:4.5 2:4.25 3:4"},
    {"dicts_behind_a_bar",
     "\r 10%|# | 10/100 [00:01<00:09, 9.0it/s]{'loss': 4.5, 'epoch': 0.5}\n"
     "\r 20%|##| 20/100 [00:02<00:08, 9.0it/s]{'loss': 4.25, 'epoch': 1.0}\n",
     "10:4.5 20:4.25", "", 100},
    {"dicts_flushed_together",
     "\r100%|##| 30/30 [00:03<00:00, 9.0it/s]{'loss': 4.5, 'epoch': 0.3}\n"
     "{'loss': 4.25, 'epoch': 0.7}\n{'loss': 4.0, 'epoch': 1.0}\n{'train_loss': 7, 'epoch': 1.0}\n",
     "1:4.5 2:4.25 3:4"},
    {"pasted_colours", "INFO - [31mstep:  1  [32mloss: 4.5  [39m\n", "1:4.5"},
    {"sentences", "Training loss at step 100: 4.5\nValidation loss at step 100: 9.5\n", "100:4.5",
     "100:9.5"},
    {"after_a_configuration", "{\n  \"lr\": 0.1\n}\nstep 1 loss 4.5\n", "1:4.5"},
    {"source_code_first", "loss = 0\nfor step in range(5):\nstep:1/5 train_loss:4.5 avg:nanms\n",
     "1:4.5", "", 5},
};

class Console : public testing::TestWithParam<Case> {};

TEST_P(Console, ReadsTheTrainingLoss) {
  const Log log = ReadBytes(GetParam().text);
  EXPECT_EQ(log.Losses(), GetParam().losses);
  EXPECT_EQ(log.Of(v1::COLUMN_EVAL_LOSS), GetParam().evaluations);
  EXPECT_EQ(log.settings.planned_steps(), GetParam().planned_steps);
}

INSTANTIATE_TEST_SUITE_P(Layouts, Console, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(ConsoleSettings, AreNotValuesOfTheRun) {
  const Log log = ReadBytes(
      "lr = 0.5\nbatch_size = 4\nstep 1 | learning rate 0.1 | micro batch size 4 | loss 2 |"
      " global batch size 64\n");
  EXPECT_EQ(log.Of(v1::COLUMN_LR), "1:0.1");
  EXPECT_EQ(log.Of(v1::COLUMN_BATCH_SIZE), "1:64");
}

TEST(ConsoleBlocks, BelongToTheStepAbove) {
  const Log log = ReadBytes("[step=7/90]\n  train/CrossEntropyLoss=4\n  optim/total_grad_norm=3\n");
  EXPECT_EQ(log.Losses(), "7:4");
  EXPECT_EQ(log.Of(v1::COLUMN_GRAD_NORM), "7:3");
}

TEST(ConsoleTools, Transformers) {
  const Log log = ReadPath(Fixture("transformers.log"));
  EXPECT_EQ(log.Losses(), "2:3.986 4:4.744 6:2.637 8:2.324 10:1.83 12:1.702");
  EXPECT_EQ(log.Of(v1::COLUMN_EVAL_LOSS), "6:2.373 12:1.603");
}

TEST(ConsoleTools, KerasWithoutItsClosingEvaluation) {
  const Log log = ReadPath(Fixture("keras.log"));
  EXPECT_EQ(log.Losses(), "1:0.6686 4:0.931 5:0.2599 8:0.3092 9:0.0625 12:0.1295");
  EXPECT_EQ(log.settings.planned_steps(), 12);
}

TEST(ConsoleTools, Lightning) {
  const Log log = ReadPath(Fixture("lightning.log"));
  EXPECT_THAT(log.Losses(), testing::StartsWith("1:5.51 2:1.95 3:1.13 4:0.72 5:0.0946 6:0.0961"));
  EXPECT_THAT(log.Of(v1::COLUMN_EVAL_LOSS), testing::StartsWith("4:0.147 8:0.0179 12:"));
}

TEST(Pattern, NamesTheColumns) {
  const std::string text = "start\n<7> 2.5 @0.1\n<8> 2.25\n";
  const Log log = ReadBytes(text, {.pattern = R"(<(?P<step>\d+)> (?P<loss>\S+)( @(?P<lr>.*))?)"});
  EXPECT_EQ(log.Losses(), "7:2.5 8:2.25");
  EXPECT_EQ(log.Of(v1::COLUMN_LR), "7:0.1");
  EXPECT_THAT(ReadBytes(text).Losses(), HasSubstr("--pattern"));
  EXPECT_THAT(ReadBytes(text, {.pattern = "("}).Losses(), HasSubstr("--pattern is not valid"));
  EXPECT_THAT(ReadBytes(text, {.pattern = "(.)"}).Losses(), HasSubstr("has no named group"));
  EXPECT_THAT(ReadBytes(text, {.pattern = "x(?P<loss>.)"}).Losses(), HasSubstr("matches"));
}

}  // namespace
}  // namespace optatlas
