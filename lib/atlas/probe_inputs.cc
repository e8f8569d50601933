#include "lib/atlas/probe_inputs.h"

#include <cmath>

#include "absl/strings/str_cat.h"

namespace optatlas {

template <typename Real>
absl::Status ProbeInputs::FillFrom(std::span<const Real> parameters, std::span<const Real> gradient,
                                   Point& point) {
  const size_t size = parameters.size();
  const bool has_last = !last_parameters_.empty();
  const auto mismatch = [&](absl::string_view what, size_t length) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", size, " parameters, but ", what, " ", length));
  };
  if (gradient.size() != size) return mismatch("the gradient has", gradient.size());
  if (!solution_.empty() && solution_.size() != size) {
    return mismatch("the solution has", solution_.size());
  }
  if (has_last && last_parameters_.size() != size) {
    return mismatch("the call before had", last_parameters_.size());
  }

  last_parameters_.resize(size);
  last_gradient_.resize(size);
  double xx = 0, gg = 0, dxdx = 0, dgdg = 0, dxdg = 0, rr = 0, rg = 0;
  for (size_t i = 0; i < size; ++i) {
    const double x = parameters[i], g = gradient[i];
    const double dx = x - last_parameters_[i], dg = g - last_gradient_[i];
    const double r = solution_.empty() ? 0 : x - solution_[i];
    xx += x * x;
    gg += g * g;
    dxdx += dx * dx;
    dgdg += dg * dg;
    dxdg += dx * dg;
    rr += r * r;
    rg += r * g;
    last_parameters_[i] = x;
    last_gradient_[i] = g;
  }

  point.Set(v1::COLUMN_PARAM_NORM, std::sqrt(xx)).Set(v1::COLUMN_GRAD_NORM, std::sqrt(gg));
  if (has_last) {
    point.Set(v1::COLUMN_PARAM_CHANGE_NORM, std::sqrt(dxdx))
        .Set(v1::COLUMN_GRAD_CHANGE_NORM, std::sqrt(dgdg))
        .Set(v1::COLUMN_SECANT_PRODUCT, dxdg);
  }
  if (!solution_.empty()) {
    point.Set(v1::COLUMN_SOLUTION_DISTANCE, std::sqrt(rr)).Set(v1::COLUMN_SOLUTION_PRODUCT, rg);
  }
  return absl::OkStatus();
}

absl::Status ProbeInputs::Fill(std::span<const double> parameters, std::span<const double> gradient,
                               Point& point) {
  return FillFrom(parameters, gradient, point);
}

absl::Status ProbeInputs::Fill(std::span<const float> parameters, std::span<const float> gradient,
                               Point& point) {
  return FillFrom(parameters, gradient, point);
}

}  // namespace optatlas
