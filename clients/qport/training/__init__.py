"""Runs the loop for Gymnasium environments: budgets, workers and comparisons."""
