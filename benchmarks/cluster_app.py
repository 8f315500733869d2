"""The application of the cluster check. Each receipt counts its turn, and says where that turn was read."""

import os
import socket

from pydantic import BaseModel

from turnledger import Act, App, Event, Risk, Understanding, Workflow
from turnledger.domain.scene import Scene

RELEASE = "first"


class Tally(BaseModel):
    count: int = 0


class Counted(Event, name="counted"):
    count: int
    where: str

    def receipt(self) -> str:
        return f"{self.count} {self.where}"


tallies = Workflow("tally", Tally)


@tallies.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def count(tally: Tally, where: str) -> Counted:
    """Add one."""
    tally.count += 1
    return Counted(count=tally.count, where=where)


class SaysWhere:
    async def understand(self, scene: Scene) -> Understanding:
        where = f"{socket.gethostname()} {RELEASE} {os.nice(0)}"
        return Understanding(acts=(Act("tally.count", scene.turn.input.text, {"where": where}),))


app = App(tallies, interpreter=SaysWhere())
