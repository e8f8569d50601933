#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

namespace optatlas {

// SplitMix64 (Steele, Lea and Flood, 2014). The standard and Abseil distributions differ between
// libraries, and an audit record must replay on any of them.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = (state_ += 0x9E3779B97F4A7C15);
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  // In [0, 1).
  double Uniform() { return static_cast<double>(Next() >> 11) * 0x1p-53; }
  double Uniform(double low, double high) { return low + (high - low) * Uniform(); }

  // In [0, count). `count` is positive.
  size_t Below(size_t count) { return static_cast<size_t>(Uniform() * static_cast<double>(count)); }

  // Standard normal, by the Box-Muller transform.
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

  // Student's t, by Bailey's transform.
  double StudentT(double degrees) {
    const double radius = std::sqrt(degrees * (std::pow(1 - Uniform(), -2 / degrees) - 1));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

 private:
  uint64_t state_;
};

}  // namespace optatlas
