"""Lists of nodes and pods, in the columns of Alibaba's GPU trace of 2023."""
