"""This package infers the task and the columns of a table, and turns its rows into examples."""
