"""Exhibits: text, tables and figures that look the same in a panel, a cell and a report."""
