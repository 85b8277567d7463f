"""What whole models take and return, learnt by calling them: an example, its values, its sizes, and their roles."""
