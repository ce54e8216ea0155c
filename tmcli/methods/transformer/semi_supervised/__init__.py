"""These methods also learn from unlabelled texts, by self-training or by distillation."""
