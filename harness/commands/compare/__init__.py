"""`compare`: which trials two sides get, and the run that examines them."""
