"""What all estimators share: settings, time limits, checkpoints and model files."""
