// Diagnoses a solver with no server and no gRPC. Link optatlas::report.
#include <optatlas/analysis.h>

#include <cmath>
#include <iostream>

int main() {
  namespace v1 = optatlas::v1;
  optatlas::RunState run;
  const double lr = 0.5;
  double x = 1, y = 1;
  // Gradient descent on 3 + (x^2 + y^2 / 100) / 2.
  for (int step = 1; step <= 1000; ++step) {
    x -= lr * x;
    y -= lr * y / 100;
    run.Add(optatlas::Point(step, {{v1::COLUMN_LOSS, 3 + (x * x + y * y / 100) / 2},
                                   {v1::COLUMN_LR, lr},
                                   {v1::COLUMN_GRAD_NORM, std::hypot(x, y / 100)}}));
  }
  const absl::StatusOr<v1::Report> report = optatlas::MakeReport(run.View());
  if (!report.ok()) {
    std::cerr << report.status() << "\n";
    return 1;
  }
  std::cout << optatlas::ReportText(*report);
}
