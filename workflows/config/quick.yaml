# Small versions of the paper's experiments.
out: results/paper_quick
seed: 0

identifiability:
  n_repeats: 2
  n_draws: 100
  jobs:
    n100: {size: 100}
    n1000: {size: 1000}

benchmark:
  n_repeats: 4
  defaults: {n_labelled: 1000, n_unlabelled: 500, prevalence: 0.7, quality: 0.85, n_types: 5}
  jobs:
    prevalence: {sweep: prevalence, values: [0.5, 0.9]}
    n_unlabelled: {sweep: n_unlabelled, values: [50, 1000]}
    quality: {sweep: quality, values: [0.65, 0.95]}
    n_outputs: {sweep: n_outputs, values: [3, 5]}
    n_types: {sweep: n_types, values: [2, 5]}
    query_quality: {sweep: query_quality, values: [0.65, 0.85]}

mixtures:
  n_repeats: 8
  n_warmup: 200
  n_draws: 300
  jobs:
    gaussian_n300: {model: gaussian, size: 300}
    student_n300: {model: student, size: 300}
    bins5_n300: {model: bins5, size: 300}
    bins10_n300: {model: bins10, size: 300}

prior_sensitivity:
  jobs:
    all: {sizes: [50, 500], alphas: [0.1, 1, 10]}

glioblastoma:
  jobs:
    simulated: {dataset: simulated}
