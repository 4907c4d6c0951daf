"""The workbench: an edited shader is compiled, checked and raced against the original."""
