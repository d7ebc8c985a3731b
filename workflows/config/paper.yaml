# The paper's experiments at its own sizes and numbers of repeats.
out: results/paper
seed: 0

identifiability:
  n_repeats: 5
  n_draws: 100
  jobs:
    n100: {size: 100}
    n1000: {size: 1000}
    n10000: {size: 10000}

benchmark:
  n_repeats: 50
  defaults: {n_labelled: 1000, n_unlabelled: 500, prevalence: 0.7, quality: 0.85, n_types: 5}
  jobs:
    prevalence: {sweep: prevalence, values: [0.5, 0.6, 0.7, 0.8, 0.9]}
    n_unlabelled: {sweep: n_unlabelled, values: [10, 50, 100, 500, 1000, 10000]}
    quality: {sweep: quality, values: [0.55, 0.65, 0.75, 0.85, 0.95]}
    n_outputs: {sweep: n_outputs, values: [2, 3, 5, 7, 9]}
    n_types: {sweep: n_types, values: [2, 3, 5, 7, 9]}
    query_quality: {sweep: query_quality, values: [0.45, 0.55, 0.65, 0.75, 0.8, 0.85, 0.9, 0.95]}

# The paper ran the Gaussian and Student models for 1,500 + 2,000 steps a chain, which would take over an hour.
mixtures:
  n_repeats: 200
  n_warmup: 250
  n_draws: 500
  jobs:
    gaussian_n100: {model: gaussian, size: 100}
    student_n100: {model: student, size: 100}
    bins5_n100: {model: bins5, size: 100}
    bins10_n100: {model: bins10, size: 100}
    gaussian_n1000: {model: gaussian, size: 1000}
    student_n1000: {model: student, size: 1000}
    bins5_n1000: {model: bins5, size: 1000}
    bins10_n1000: {model: bins10, size: 1000}
    gaussian_n10000: {model: gaussian, size: 10000}
    student_n10000: {model: student, size: 10000}
    bins5_n10000: {model: bins5, size: 10000}
    bins10_n10000: {model: bins10, size: 10000}

prior_sensitivity:
  jobs:
    all: {sizes: [50, 500, 5000], alphas: [0.1, 1, 10]}

# For real data, add a job such as one of these. Each sample's role comes from data_manifest.yaml, or from `roles`.
#   darmanis: {dataset: darmanis2017_3ca, folder: data/darmanis}
#   aml: {dataset: vangalen2019, folder: data/vangalen}
glioblastoma:
  jobs:
    simulated: {dataset: simulated}
