"""Two cells: one classifier, trained and served through each."""
