// Arithmetic without jumps, for conditions that noise decides. A processor guesses those wrong half
// of the time, and one wrong guess costs as much as a whole detector.
#pragma once

#include <cmath>
#include <cstdint>

namespace optatlas {

// Two values that each instruction works on at once. Comparing pairs gives a mask, and
// `mask ? a : b` chooses in each lane.
using Pair = double __attribute__((vector_size(16)));
using IntegerPair = int64_t __attribute__((vector_size(16)));

inline Pair Both(double x) { return Pair{x, x}; }
inline IntegerPair Both(int64_t x) { return IntegerPair{x, x}; }
#ifdef __SSE2__  // GCC 12 takes four instructions for these if an argument is constant.
inline Pair Min(Pair a, Pair b) { return __builtin_ia32_minpd(a, b); }
inline Pair Max(Pair a, Pair b) { return __builtin_ia32_maxpd(a, b); }
#else
inline Pair Min(Pair a, Pair b) { return a < b ? a : b; }
inline Pair Max(Pair a, Pair b) { return a > b ? a : b; }
#endif

// `condition ? a : b`.
inline int64_t Pick(bool condition, int64_t a, int64_t b) {
  return b ^ ((a ^ b) & -static_cast<int64_t>(condition));
}

// max(x, 0), for an x whose double is finite.
inline double PositivePart(double x) { return (x + std::abs(x)) / 2; }

}  // namespace optatlas
