"""The numerical engine: classifiers, likelihoods, model selection and metrics on NumPy arrays, with no file access."""
