"""The loop of every rank but the first, and the messages that it understands."""

from dataclasses import asdict
from typing import NoReturn

import mlx.core as mx

from exo_runner.distributed.timeline import Timeline, now_us
from exo_runner.protocol.heartbeat import Heartbeat

from .circuit import Circuit, Message
from .model import Geometry, States
from .stage import Pass, Stage

# The kinds of message. All but a prediction come from rank 0.
PASS, PREDICTION, CLOCKS, FORGET = "pass", "prediction", "clocks", "forget"


def onward(stage: Stage, trip: Pass, arrays: list[mx.array], *, backwards: bool) -> Message:
    kind = PREDICTION if stage.ends else PASS
    return Message(kind, asdict(trip), arrays, backwards=backwards, homeward=stage.ends)


def follow(stage: Stage, circuit: Circuit, rank: int, heartbeat: Heartbeat) -> NoReturn:
    """Does what each message says. It knows of no job, so a cancellation needs no word."""
    stage.show_progress(heartbeat.advance)
    timeline = Timeline()
    while True:
        message = circuit.receive()
        if message.kind == PASS:
            trip = Pass(**message.fields)
            trip.geometry = Geometry(*trip.geometry)  # JSON has made it a list.
            timeline.begin([0] if trip.traced else [], trip.phase)
            arrays = stage.run(trip, States(*message.arrays))
            timeline.lap("blocks", "compute")
            # The last pass's time on the wire travels with this one.
            trip.laps += [[rank, lap] for lap in timeline.take()]
            circuit.send(onward(stage, trip, arrays, backwards=message.backwards))
            timeline.lap("send", "comms")
        elif message.kind == CLOCKS:
            message.fields["readings"].append(now_us())
            circuit.send(message)
        else:
            stage.forget()
            timeline.take()
            circuit.send(message)
