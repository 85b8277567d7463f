"""The records of `rnnparity impact`, and their one view.

A study is of two `cells`, two `models` or two `scripts`. Each of those modules holds a record, and sums it up as a
`Summary`. The terminal and the HTML page show that summary. The records' JSON is stored, so add fields with defaults,
and remove none.
"""
