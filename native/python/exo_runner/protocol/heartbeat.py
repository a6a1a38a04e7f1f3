"""Tells the node each second what this rank is doing, and whether it is getting anywhere."""

import threading
import time

import mlx.core as mx

from .messages import Phase
from .node import Node


class Heartbeat:
    """Beats come from a thread of their own, so they show life. Only `progress` shows work."""

    def __init__(self, node: Node) -> None:
        self.phase = Phase.CONNECTING
        self.progress = 0
        self.layers_loaded = 0
        self._node = node
        self._beating = threading.Lock()  # Or a beat could overtake one with a later phase.
        self._beat()
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def advance(self) -> None:
        self.progress += 1

    def announce(self, phase: Phase) -> None:
        """Enter a phase of start-up, which the node should not wait a second to hear of."""
        self.phase = phase
        self.advance()
        self._beat()

    def _keep_beating(self) -> None:
        while True:
            time.sleep(1)
            self._beat()

    def _beat(self) -> None:
        on_gpu = mx.get_active_memory() + mx.get_cache_memory() if mx.is_available(mx.gpu) else 0
        with self._beating:
            self._node.report_beat(self.phase, self.progress, self.layers_loaded, on_gpu)
