// Logs a solver to a running optatlas-server, and asks what limits it. Link optatlas::client.
#include <optatlas/optatlas.h>

#include <cmath>
#include <iostream>

int main() {
  namespace v1 = optatlas::v1;
  const auto run = optatlas::Run::Start({.name = "my-solver", .blocking = true});
  if (!run.ok()) {
    std::cerr << run.status() << "\n";
    return 1;
  }
  double x = 3;
  // Gradient descent on cosh(x).
  for (int step = 1; step <= 1000; ++step) {
    x -= 0.005 * std::sinh(x);
    (*run)->Log(step, {{v1::COLUMN_LOSS, std::cosh(x)}, {v1::COLUMN_LR, 0.005}});
  }
  const absl::StatusOr<v1::Report> report = (*run)->Diagnose();
  std::cout << (report.ok() ? report->summary() : report.status().ToString()) << "\n";
  return (*run)->Finish().ok() ? 0 : 1;
}
