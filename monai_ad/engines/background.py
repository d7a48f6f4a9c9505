"""Reading and writing scans beside the network's work."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch


class Background:
    """A few threads whose results are taken in the order of their jobs. ``full`` bounds what waits in memory."""

    def __init__(self) -> None:
        self._size = min(4, max(1, torch.get_num_threads() // 2))
        self._pool = ThreadPoolExecutor(self._size)
        self._jobs: deque[Future] = deque()

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def full(self) -> bool:
        return len(self._jobs) > self._size

    def start(self, job: Callable, *arguments: Any) -> None:
        self._jobs.append(self._pool.submit(job, *arguments))

    def take(self) -> Any:
        """Wait for the oldest job, and return its result or raise its error."""
        return self._jobs.popleft().result()
