"""Checks that users can run on environments of their own."""

from jaxcluster.testing.contract import check_env

__all__ = ["check_env"]
