"""The lab's own widgets: an exhibit, an editor and a box for logs, and how they live in a notebook's cells."""
