"""This package trains, reads, writes, queries and evaluates static word vectors."""
