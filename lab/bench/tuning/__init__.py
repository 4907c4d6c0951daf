"""The tuner: what it tries, how it searches, and the files in which `auto` finds its winners."""
