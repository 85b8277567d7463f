"""Takes each trial through running and explaining, and writes its section of the report."""
