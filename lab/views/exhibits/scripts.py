"""What a browser needs to draw an exhibit."""

from pathlib import Path

import plotly.offline

from lab.views.plots.style import ON_DARK, PLOT_CONFIG

OPTIONS = {"config": PLOT_CONFIG, "onDark": ON_DARK}
STYLE = Path(__file__).with_name("exhibit.css").read_text(encoding="utf-8")
DRAWING = Path(__file__).with_name("exhibit.js").read_text(encoding="utf-8")
# plotly's bundle exports itself through `module`, so it needs no network and no loader.
_BUNDLE = plotly.offline.get_plotlyjs()
PLOTLY = f"const loadPlotly = (module = {{ exports: {{}} }}) => {{\n{_BUNDLE}\n;return module.exports; }};\n"
