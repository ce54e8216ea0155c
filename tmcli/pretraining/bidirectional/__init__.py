"""This package pretrains ELMo and Flair, whose LSTMs read text in both directions."""
