# @package _global_
# Searches the learning rate with Optuna. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    n_trials: 12  # jobs in all
    n_jobs: ${sweep.parallel}  # trials proposed at a time
    direction: ${direction_of:${objective},${train.monitor},${train.monitor_mode}}  # which is better
    max_failure_rate: 1.0  # a trial that diverges does not end the search
    sampler:
      seed: ${seed}  # the same search every time
      n_startup_trials: 5  # random trials, before Optuna starts to aim
    params:
      optimizer.learning_rate: tag(log, interval(1e-5, 1))  # the range to search
