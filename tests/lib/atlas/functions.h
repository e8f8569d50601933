// Test functions, and gradient descent on them with every probe column logged.
#pragma once

#include <functional>
#include <vector>

#include "lib/trace/point.h"
#include "optatlas/v1/report.pb.h"
#include "workloads/worlds.h"

namespace optatlas {

// The sum over the coordinates of a function with its minimum, 0, at 0.
Problem Separable(const std::function<double(double)>& value,
                  const std::function<double(double)>& slope, std::vector<double> start);

// Proposition 4.6 of the study of condition numbers: x^2, but for a band of width epsilon^2 in
// which the curvature is 2 + 2 / epsilon.
Problem NarrowBand(double epsilon, double start);

// Curvatures from `mu` to `l`, evenly spaced in their logarithm, and a random start.
Problem RandomQuadratic(double mu, double l, uint64_t seed);

// `noise` is added to each coordinate of the gradient, given that coordinate.
std::vector<Point> ProbedDescent(const Problem& problem, double lr, int steps,
                                 const std::function<double(double)>& noise = nullptr);

// Only the loss, lr and grad_norm.
std::vector<Point> Bare(std::vector<Point> points);

v1::RunSettings KnownMinimum(double f_star = 0);

v1::Report ReportOn(const std::vector<Point>& points, const v1::RunSettings& settings = {});

}  // namespace optatlas
