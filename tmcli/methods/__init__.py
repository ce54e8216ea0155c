"""The ways of learning from labels, behind one protocol."""
