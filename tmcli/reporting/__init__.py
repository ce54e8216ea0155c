"""Tables, charts and pages, made from run folders alone."""
