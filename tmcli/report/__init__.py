"""Tables made from run folders alone."""
