#pragma once

#include <functional>
#include <vector>

#include "lib/report/run_state.h"
#include "lib/stats/random.h"

namespace optatlas {

// Logs a loss that falls from 10 towards 3 with normal noise. Set `step` back to resume.
struct Trainer {
  using Extra = std::function<double(double step)>;

  // Logs each step up to `last`, with `extra` added to the loss.
  void TrainTo(int64_t last, const Extra& extra = nullptr) {
    for (const v1::Mark& mark : marks) run.Add(mark);
    marks.clear();
    while (step < last) {
      logged.step = step += stride;
      const auto now = static_cast<double>(step);
      const double loss = 3 + 7 / (1 + now * now / 400) + noise * random.Normal();
      run.Add(logged.Set(v1::COLUMN_LOSS, units * loss + (extra ? extra(now) : 0)));
    }
  }

  // A mark to fill in, which the next TrainTo() sends.
  v1::Mark& Mark(int64_t at) {
    marks.emplace_back().set_step(at);
    return marks.back();
  }

  RunState run;
  int64_t step = 0;
  int64_t stride = 1;
  double noise = 0.02;
  double units = 1;
  Point logged = Point(0, {{v1::COLUMN_LR, 0.1}, {v1::COLUMN_BATCH_SIZE, 32}});
  std::vector<v1::Mark> marks;
  Random random{7};
};

}  // namespace optatlas
