"""Every panel, by the name that `lab.Panel` takes."""

from lab.analysis.published import PUBLISHED
from lab.views.panels.cliffs import CliffPanel
from lab.views.panels.device import DevicePanel
from lab.views.panels.experiments import ChangePanel, PrecisionPanel, ViewPanel
from lab.views.panels.live import LivePanel
from lab.views.panels.model import ModelPanel, Phi3Panel
from lab.views.panels.race import ExpertsPanel, RacePanel
from lab.views.panels.review import ReviewPanel
from lab.views.panels.tree import TreePanel
from lab.views.panels.workbench import WorkbenchPanel

PANELS: dict[str, type[LivePanel]] = {
    "device": DevicePanel,
    "cliffs": CliffPanel,
    **dict.fromkeys(("heatmap", "types", "ablation"), ViewPanel),
    **dict.fromkeys(PUBLISHED, ChangePanel),
    "workbench": WorkbenchPanel,
    "ggml": TreePanel,
    "model": ModelPanel,
    "phi-3": Phi3Panel,
    "race": RacePanel,
    "experts": ExpertsPanel,
    "precision": PrecisionPanel,
    "review": ReviewPanel,
}
