"""Parameters, state and observation of `Placement-v0`. CPU is in thousandths of a core, and GPU in thousandths too."""

from flax import struct
from jaxtyping import Array, Bool, Float32, Int8, Int16, Int32, UInt32

from jaxcluster.core.settings import Params, carried, param, probability
from jaxcluster.dynamics.arrays import AnyArray

WHOLE = 1000  # one GPU
ANY_MODEL = 2**31 - 1
SHARE_STEP = 10  # thousandths between the entries of `Mix.larger_shares`


class Pod(struct.PyTreeNode):
    """What a pod asks for. In a table of pods, each field has one entry for each.

    Attributes:
        cpu: Thousandths of a core.
        memory: MiB.
        gpus: The number of GPUs, which is 0 for a pod that needs CPU alone.
        share: The thousandths that it takes of each: 1,000, or less for a pod that shares one GPU.
        models: A bit for each GPU model that it accepts.
        shape: Its row in `Mix.shapes`.
    """

    cpu: Int32[AnyArray, "..."]
    memory: Int32[AnyArray, "..."]
    gpus: Int32[AnyArray, "..."]
    share: Int32[AnyArray, "..."]
    models: Int32[AnyArray, "..."]
    shape: Int32[AnyArray, "..."]

    @property
    def demand(self) -> Int32[AnyArray, "..."]:
        """The thousandths of a GPU that it takes in all."""
        return self.gpus * self.share

    @property
    def shares(self) -> Bool[AnyArray, "..."]:
        """Whether it takes a part of one GPU."""
        return (self.gpus > 0) & (self.share < WHOLE)


class Mix(struct.PyTreeNode):
    """What a scheduler knows of the pods to come. It does not change within an episode.

    Attributes:
        shapes: One pod for each distinct `cpu`, `gpus` and `share`.
        typical: The commonest requests, which together make 95% of the pods. Memory is not looked at.
        weights: How many pods each of those stands for.
        larger_shares: Entry `i` is the fraction of the sharing pods that need over `10 * i` thousandths.
        cpu_per_gpu: The CPU that GPU pods ask for, divided by their GPUs.
        memory_per_gpu: The same for memory.
    """

    shapes: Pod
    typical: Pod
    weights: Int32[AnyArray, " typical"]
    larger_shares: Float32[AnyArray, " 101"]
    cpu_per_gpu: Float32[AnyArray, ""]
    memory_per_gpu: Float32[AnyArray, ""]


class NodeKinds(struct.PyTreeNode):
    """The distinct nodes of the cluster, when empty.

    Attributes:
        cpu: Thousandths of a core.
        memory: MiB.
        gpus: The number of GPUs.
        model: The number of the GPU model.
    """

    cpu: Int32[AnyArray, " kinds"]
    memory: Int32[AnyArray, " kinds"]
    gpus: Int32[AnyArray, " kinds"]
    model: Int32[AnyArray, " kinds"]


class Nodes(struct.PyTreeNode):
    """The nodes as they are now, in this episode's order. The nodes are the last axis of each field.

    Attributes:
        cpu: The free thousandths of a core.
        memory: The free MiB.
        gpus: The free thousandths of each GPU, and 0 for one that the node does not have.
        free: Their sum.
        room: The largest demand that fits: that of all the idle GPUs, or else what is free of the emptiest one.
        size: The number of GPUs.
        model: The number of the GPU model.
        kind: The node's row in `node_kinds`.
        classes: What it hosts: bit 0 for sharing pods, and bit `k` for pods of `k` whole GPUs.
        used: Whether it hosts any pod.
    """

    cpu: Int32[Array, "..."]
    memory: Int32[Array, "..."]
    gpus: Int16[Array, "gpus ..."]
    free: Int16[Array, "..."]
    room: Int16[Array, "..."]
    size: Int8[Array, "..."]
    model: Int8[Array, "..."]
    kind: Int16[Array, "..."]
    classes: Int32[Array, "..."]
    used: Bool[Array, "..."]


class Observation(struct.PyTreeNode):
    """What a policy of `Placement-v0` sees.

    Attributes:
        pod: The pod to place.
        nodes: The cluster.
        node_mask: The nodes on which the pod fits.
        gpu_mask: The GPUs of those nodes that have its share free. For a pod that does not share, any will do.
        last_node: Where the previous pod went, or -1 if it went nowhere.
        demand: The GPUs that earlier pods asked for, as a fraction of the cluster's.
        mix: The pods to expect.
        node_kinds: The nodes when empty.
    """

    pod: Pod
    nodes: Nodes
    node_mask: Bool[Array, " nodes"]
    gpu_mask: Bool[Array, "gpus nodes"]
    last_node: Int32[Array, ""]
    demand: Float32[Array, ""]
    mix: Mix
    node_kinds: NodeKinds


class Workload(struct.PyTreeNode):
    """The distinct pods, with running totals of how many there are of each."""

    pods: Pod
    totals: Int32[AnyArray, " pods"]
    mix: Mix


class Cluster(struct.PyTreeNode):
    kinds: NodeKinds
    kind: Int32[AnyArray, " nodes"]  # of each node, in the order of the list


class Arrivals(struct.PyTreeNode):
    seed: UInt32[Array, " 2"]
    unseen: Int32[Array, " pods"]  # running totals of the list's pods that have yet to arrive
    pod: Pod
    ended: Bool[Array, ""]  # `pod` would take the demand past its target, and so never arrives


class State(struct.PyTreeNode):
    t: Int32[Array, ""]
    nodes: Nodes
    workload: Workload | None  # None where the parameters hold it
    arrivals: Arrivals
    first_fit: Int32[Array, ""]  # -1 if the pod fits nowhere
    last_node: Int32[Array, ""]
    arrived: Int32[Array, ""]
    allocated: Int32[Array, ""]
    rejected: Int32[Array, ""]
    arrived_before_rejection: Int32[Array, ""]


class PlacementParams(Params):
    """The traced parameters of `Placement-v0`. They carry tables, so start from the environment's `default_params`.

    Attributes:
        cluster: The nodes.
    """

    cluster: Cluster = carried()


class ListedParams(PlacementParams):
    """Of episodes whose pods come from a file."""

    workload: Workload = carried()


class MixParams(PlacementParams):
    """`PlacementParams` for generated pods. Each episode draws its own mix around these values.

    Attributes:
        cpu_only_share: The fraction of the pods that need no GPU.
        sharing_share: The fraction of the GPU pods that take a part of one GPU.
        multi_gpu_share: The fraction of the other GPU pods that take 2, 4 or 8.
        constrained_share: About this fraction of the GPU pods accept only some GPU models.
        cpu_scale: Multiplies the CPU and the memory that pods ask for.
        variety: How far an episode's fractions and scale stray from those above. At 1, each may halve or double.
    """

    cpu_only_share: float = param(0.13, "the fraction of the pods that need no GPU", low=0, high=0.5)
    sharing_share: float = probability(0.44, "a GPU pod takes a part of one GPU")
    multi_gpu_share: float = probability(0.02, "a pod of whole GPUs takes 2, 4 or 8")
    constrained_share: float = probability(0.0, "a GPU pod accepts only some GPU models")
    cpu_scale: float = param(1.0, "multiplies the CPU and memory that pods ask for", low=0.1, high=4)
    variety: float = param(0.25, "how far an episode's mix strays; at 1 each may halve or double", low=0, high=1)
