#include "lib/trace/block.h"

#include <algorithm>
#include <cmath>

namespace optatlas {
namespace {

// The older block may lack a value that the newer one has, but never the reverse.
double Lower(double older, double newer) { return older < newer ? older : newer; }
double Higher(double older, double newer) { return older > newer ? older : newer; }

void Add(PartialMean& mean, const PartialMean& other) {
  mean.sum += other.sum;
  mean.count += other.count;
}

}  // namespace

void Block::Absorb(const Block& next) {
  const double share = next.rows / (rows + next.rows);
  const double shift = next.loss - loss;
  squared_deviations += next.squared_deviations + shift * shift * rows * share;
  loss += shift * share;
  step += (next.step - step) * share;
  lr = std::isnan(lr) ? next.lr : lr + (next.lr - lr) * share;
  rows += next.rows;

  min_loss = Lower(min_loss, next.min_loss);
  max_loss = Higher(max_loss, next.max_loss);
  min_lr = Lower(min_lr, next.min_lr);
  max_lr = Higher(max_lr, next.max_lr);
  min_batch = Lower(min_batch, next.min_batch);
  max_batch = Higher(max_batch, next.max_batch);

  rise += next.rise;
  fall += next.fall;
  squared_changes += next.squared_changes;
  descent += next.descent;
  Add(grad_square, next.grad_square);
  Add(grad_variance, next.grad_variance);
  Add(update_square, next.update_square);

  last_step = next.last_step;
  last_loss = next.last_loss;
  cumulative_lr = next.cumulative_lr;
  examples = next.examples;
  seconds = next.seconds;
}

Block Merge(std::span<const Block> blocks) {
  Block merged = blocks.front();
  for (const Block& block : blocks.subspan(1)) merged.Absorb(block);
  return merged;
}

std::vector<Block> Regroup(std::span<const Block> blocks, int count) {
  const double rows_per_group = TotalRows(blocks) / count;
  std::vector<Block> groups;
  double rows_before = 0, current = -1;
  for (const Block& block : blocks) {
    const double group = std::floor((rows_before + block.rows / 2) / rows_per_group);
    if (group == current) {
      groups.back().Absorb(block);
    } else {
      groups.push_back(block);
    }
    current = group;
    rows_before += block.rows;
  }
  return groups;
}

std::span<const Block> Between(std::span<const Block> blocks, int64_t first, int64_t last) {
  const auto begin = std::partition_point(blocks.begin(), blocks.end(),
                                          [&](const Block& b) { return b.first_step < first; });
  return {begin, std::partition_point(begin, blocks.end(),
                                      [&](const Block& b) { return b.last_step <= last; })};
}

std::span<const Block> LastShare(std::span<const Block> blocks, double share) {
  double wanted = share * TotalRows(blocks);
  size_t count = 0;
  for (; count < blocks.size(); ++count) {
    const double rows = blocks[blocks.size() - 1 - count].rows;
    if (count > 0 && wanted < rows / 2) break;
    wanted -= rows;
  }
  return blocks.last(count);
}

double TotalRows(std::span<const Block> blocks) {
  double rows = 0;
  for (const Block& block : blocks) rows += block.rows;
  return rows;
}

}  // namespace optatlas
