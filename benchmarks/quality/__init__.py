"""This benchmark scores every method with its defaults, over data sets, label budgets and draws."""
