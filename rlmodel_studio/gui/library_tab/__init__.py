"""The Library tab: every model that the user has, with its labels, evaluations and lineage."""
