#pragma once

namespace optatlas::drift {

// Follows the level and the noise of a loss. Outliers are pulled in before they are learnt from.
class LossLevel {
 public:
  // `loss` is usable.
  void Add(double loss);

  // The loss is now at `level`; forgets where it was.
  void MoveTo(double level);
  // Takes up a level and noise that are known from an earlier attempt.
  void Restore(double level, double jitter);
  // The level and the noise may be about to change: counts what is known of them as `age` rows.
  void Doubt(double age);
  // Multiplies the noise by `factor`.
  void ScaleNoise(double factor);

  double rows() const { return rows_; }
  // How many rows the mean and the noise rest on.
  double mean_age() const { return mean_age_; }
  double noise_age() const { return noise_age_; }

  // The highest of the first losses.
  double start() const { return start_; }
  double last() const { return last_; }
  // The last loss, with an outlier pulled in.
  double typical() const { return typical_; }
  // Over the last few dozen rows, and over the last few hundred. Both lag above a falling loss.
  double level() const { return level_; }
  double mean() const { return mean_; }
  // The standard deviation of one loss about the level. Positive.
  double sigma() const { return sigma_; }
  // The mean absolute change from one row to the next.
  double jitter() const { return jitter_; }
  // 1 for independent noise, and up to 4 for a loss that moves like a random walk.
  double wander() const;

 private:
  void UpdateSigma();

  double rows_ = 0;
  double mean_age_ = 0;
  double noise_age_ = 0;
  double start_ = 0;
  double last_ = 0;
  double before_last_ = 0;
  double typical_ = 0;
  double level_ = 0;
  double mean_ = 0;
  // Two estimates of sigma that a falling trend does not inflate: from second differences, which
  // see only independent noise, and from the residuals above the level, which see all of it.
  double white_ = 0;
  double upper_ = 0;
  double jitter_ = 0;
  double sigma_ = 1;
};

// The upper tail of a run's residuals, in standard deviations: how often they exceed a threshold,
// and a Pareto law beyond it with Hill's estimate of the index (Annals of Statistics, 1975).
class Tail {
 public:
  void Learn(double residual, double sigma);

  // Minus the log of the chance of a residual above `z`.
  double Surprise(double z) const;

 private:
  double rows_ = 0;
  double exceedances_ = 0;
  double log_excess_ = 0;
};

}  // namespace optatlas::drift
