"""The lab's figures as PNG or SVG. matplotlib draws them, since plotly would need a browser, which a GPU host lacks."""
