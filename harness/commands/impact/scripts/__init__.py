"""The cost of a port that is trained again: both scripts to their end, over several seeds."""
