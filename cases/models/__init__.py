"""From a case to the inputs of a whole model. As in `values`, stored case ids depend on every draw here."""
