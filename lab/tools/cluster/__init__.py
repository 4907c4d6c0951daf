"""A sweep, the check, the tuner and a review, each as jobs for a cluster."""
