"""One reader for each file format. They give tables or CoNLL blocks, and know no task."""
