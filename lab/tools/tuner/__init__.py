"""The tuner: the search for one problem, and how a budget is shared among several."""
