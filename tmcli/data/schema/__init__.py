"""Find the task and the columns of a table, and turn its rows into examples."""
