"""Every number that can change a verdict, each with its reason.

They stand in the lowest folder because the reference, the workers, the judge and the reports all read them.
"""

# A gap of more envelopes than this is a difference. Right implementations have stayed below half of it.
THRESHOLD = 8.0
