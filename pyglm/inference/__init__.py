"""Robust covariance, hypothesis tests and diagnostics."""
