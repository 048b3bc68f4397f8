"""The columnar path: converts plainly valid records a column at a time, whichever codec parsed them.

It never rejects. A codec passes each record that it does not accept to `RecordValidator`, the general path.
"""
