"""Tables, in text or in Parquet."""
