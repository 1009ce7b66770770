"""Pictures and reports. They need the `viz` extra, and matplotlib is imported only when something is drawn."""

from jaxcluster.viz.episode import Episode, Step
from jaxcluster.viz.picture import Picture

__all__ = ["Episode", "Picture", "Step"]
