"""What people look at: figures, tables, the widget panel and the HTML report."""
