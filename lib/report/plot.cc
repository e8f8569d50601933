#include "lib/report/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/base/text.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

constexpr int kRows = 8;
constexpr int kColumns = 64;
constexpr int kDotsHigh = 4 * kRows;
constexpr int kDotsWide = 2 * kColumns;
constexpr int kLabelWidth = 10;

class Canvas {
 public:
  // (0, 0) is the top left dot.
  void Set(int x, int y) {
    constexpr int kBits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    cells_[y / 4][x / 2] |= kBits[y % 4][x % 2];
  }

  std::string Row(int row) const {
    std::string text;
    for (int cell : cells_[row]) {
      // U+2800 plus the dots, in UTF-8.
      text += cell == 0 ? std::string(" ")
                        : std::string{'\xE2', static_cast<char>(0xA0 | (cell >> 6)),
                                      static_cast<char>(0x80 | (cell & 0x3F))};
    }
    return text.substr(0, text.find_last_not_of(' ') + 1);
  }

 private:
  std::array<std::array<int, kColumns>, kRows> cells_{};
};

}  // namespace

std::string PlotCurve(const v1::Curve& curve) {
  const int count = curve.steps_size();
  if (count < 2) return "";
  std::vector<double> heights(curve.mean().begin(), curve.mean().end());
  const double lowest = Quantile(heights, 0);
  const bool logarithmic = lowest > 0 && Quantile(heights, 1) > 20 * lowest;
  if (logarithmic) {
    for (double& height : heights) height = std::log(height);
  }
  // The first few losses would flatten all the rest, so they may run off the top.
  const double bottom = Quantile(heights, 0);
  const double top = Quantile(std::span(heights).subspan(logarithmic ? 0 : count / 40), 1);
  const auto dot_y = [&](double height) {
    const double share = top > bottom ? (top - height) / (top - bottom) : 0.5;
    return static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * (kDotsHigh - 1)));
  };
  const auto dot_x = [&](int i) {
    return static_cast<int>(static_cast<double>(curve.steps(i) - curve.steps(0)) /
                            static_cast<double>(curve.steps(count - 1) - curve.steps(0)) *
                            (kDotsWide - 1));
  };

  Canvas canvas;
  for (int i = 1; i < count; ++i) {
    const int x = dot_x(i - 1), y = dot_y(heights[i - 1]);
    const int across = dot_x(i) - x, down = dot_y(heights[i]) - y;
    const int length = std::max({across, std::abs(down), 1});
    for (int t = 0; t <= length; ++t) canvas.Set(x + across * t / length, y + down * t / length);
  }

  const auto label = [&](double height) { return Number(logarithmic ? std::exp(height) : height); };
  std::string text;
  for (int row = 0; row < kRows; ++row) {
    std::string name;
    if (row == 0) name = label(top);
    if (row == kRows / 2 - 1) name = logarithmic ? "loss (log)" : "loss";
    if (row == kRows - 1) name = label(bottom);
    absl::StrAppendFormat(&text, "%*s │%s\n", kLabelWidth, name, canvas.Row(row));
  }
  const std::string first = absl::StrCat("step ", Count(curve.steps(0)));
  absl::StrAppendFormat(&text, "%*s  %s%*s\n", kLabelWidth, "", first,
                        kColumns - static_cast<int>(first.size()), Count(curve.steps(count - 1)));
  return text;
}

}  // namespace optatlas
