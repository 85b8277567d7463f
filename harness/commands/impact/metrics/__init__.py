"""From outputs and labels to a metric, or to a question. `scorer.score` is the way in; nothing here runs a model."""
