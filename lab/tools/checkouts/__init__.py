"""Work on llama.cpp's own code: trying an edit, reviewing a tree, bisecting, and running llama-bench."""
