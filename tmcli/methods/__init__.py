"""This package holds the supervised learning methods, which all follow the `Method` protocol."""
