"""Records in, findings out: statistics, comparison, cliffs, causes and prompt times. It needs no device."""
