"""The flags of a version's `pending_actions`: work that the kernel leaves for Python.

The kernel returns after the record that sets one, so everything happens in record order. Stored state holds these
values, so a change to one needs a migration.
"""

FIT_BASELINE = 1 << 0
FIT_TILES = 1 << 1  # of the A-distance
OPEN_INCIDENT = 1 << 2
REVIEW_INCIDENT = 1 << 3
CHECK_RECOVERY = 1 << 4
REPORT_ACCURACY = 1 << 5
COMPARE_VERSIONS = 1 << 6
RETIRE_VERSION = 1 << 7
APPLY_NEW_CLASSES = 1 << 8  # set on restore, if the `classes` setting has changed
FIT_SEASONALITY = 1 << 9
LEARN_BATCH_JOBS = 1 << 10
CHECK_SECOND_CHANGE = 1 << 11
REPORT_STOP = 1 << 15  # of a version that is being compared
PROMOTE_CLASS = 1 << 17
APPLY_SCORE_KIND = 1 << 18
