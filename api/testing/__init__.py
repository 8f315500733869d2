"""The test kit for applications. Only `turnledger.testing.fixtures` needs pytest."""

from turnledger.testing.clock import Clock
from turnledger.testing.explorer import Exploration, Flaw, explore
from turnledger.testing.faults import BOUNDARIES, Faults, InjectedFault, Trap, host_pids
from turnledger.testing.given_when_then import Given, Result, given
from turnledger.testing.in_process import run_in_process
from turnledger.testing.scripted_interpreter import ScriptedInterpreter
from turnledger.testing.scripted_model import Delayed, ScriptedModel
from turnledger.testing.snapshots import check_snapshots

__all__ = [
    "BOUNDARIES",
    "Clock",
    "Delayed",
    "Exploration",
    "Faults",
    "Flaw",
    "Given",
    "InjectedFault",
    "Result",
    "ScriptedInterpreter",
    "ScriptedModel",
    "Trap",
    "check_snapshots",
    "explore",
    "given",
    "host_pids",
    "run_in_process",
]
