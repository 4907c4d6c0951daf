"""From a Problem and a Variant to a Plan, which needs no GPU, and from a Plan to dispatches."""
