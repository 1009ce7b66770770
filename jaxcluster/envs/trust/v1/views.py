"""What the observation of `Trust-v1` adds to that of `Trust-v0`."""

from flax import struct
from jaxtyping import Array, Float32

from jaxcluster.envs.trust import views


class JobView(views.JobView):
    """The jobs as in `Trust-v0`, but `checked` is cleared when a job is handed in.

    Attributes:
        certified: The progress up to which a verification has found the work good.
    """

    certified: Float32[Array, " jobs"]


class Prices(struct.PyTreeNode):
    """What knowledge costs in this episode. Everyone sees it.

    Attributes:
        verify_cost: Of a verification, in average job values.
        info_cost: Of a `REQUEST_INFO`, in average job values.
        discovery_probability: The chance that the truth about an accepted result comes to light for nothing.
    """

    verify_cost: Float32[Array, ""]
    info_cost: Float32[Array, ""]
    discovery_probability: Float32[Array, ""]
