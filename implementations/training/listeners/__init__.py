"""One listener for each kind of script. It tells the tracer what the script does, and lets the script do it."""
