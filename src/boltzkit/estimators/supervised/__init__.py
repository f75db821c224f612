"""What classifiers and regressors share, and the classic ones."""
