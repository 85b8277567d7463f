"""One module or folder for each command. Each chooses the checks, and hands them to the engine."""
