"""Programs to profile. Each entry prepares its input and returns the function to time."""

from .micro import MICRO
from .realistic import PACKAGES, REALISTIC

__all__ = ["MICRO", "PACKAGES", "REALISTIC", "WORKLOADS"]

WORKLOADS = REALISTIC | MICRO
