"""Why whole models differ: suspects are tried by experiment."""
