"""The runner's end of the pipes to its node."""

import os
import queue
import threading
from collections.abc import Iterator
from typing import BinaryIO

from exo_runner.codec import parse_order, to_json

from . import frames
from .messages import Load, Need, Order, Output, Phase

# Beyond this, orders wait in the pipe, and then in the node's own bounded queue.
_MAX_UNREAD_ORDERS = 1024


class Node:
    """Reports may come from any thread. When the node closes its pipe, the process ends."""

    def __init__(self, orders: BinaryIO, reports: BinaryIO) -> None:
        self._reports = reports
        self._writing = threading.Lock()
        self._load = Load()
        self._orders: queue.Queue[Order] = queue.Queue(_MAX_UNREAD_ORDERS)
        threading.Thread(target=self._read, args=[orders], name="orders", daemon=True).start()

    def next_order(self) -> Order:
        return self._orders.get()

    def pending_orders(self) -> Iterator[Order]:
        """Those that are here now, so that a steady stream of them cannot starve the caller."""
        for _ in range(self._orders.qsize()):
            yield self._orders.get()

    def report_beat(self, phase: Phase, progress: int, layers: int, gpu_bytes: int) -> None:
        beat = {
            "phase": phase,
            "progress": progress,
            "layers_loaded": layers,
            "gpu_bytes": gpu_bytes,
        }
        self._report({"beat": beat})

    def report_step(self, outputs: list[Output]) -> None:
        self._report({"step": to_json(outputs)})

    def report_load(self, load: Load) -> None:
        """Says nothing unless the load has changed."""
        if load != self._load:
            self._load = load
            self._report({"load": to_json(load)})

    def report_need(self, need: Need) -> None:
        self._report({"need": to_json(need)})

    def report_failure(self, error: str, *, ring: bool) -> None:
        self._report({"raised": {"error": error, "ring": ring}})

    def _report(self, message: object) -> None:
        with self._writing:
            frames.write(self._reports, message)

    def _read(self, orders: BinaryIO) -> None:
        try:
            while True:
                self._orders.put(parse_order(frames.read(orders)))
        except (ValueError, TypeError, KeyError) as error:
            self.report_failure(f"unreadable order: {error}", ring=False)
        except EOFError:
            os._exit(0)
        finally:
            os._exit(1)
