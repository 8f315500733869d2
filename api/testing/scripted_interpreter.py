"""An interpreter that understands what a test tells it to, rightly or wrongly."""

from collections.abc import Mapping

from turnledger.domain.acts import Act, Understanding
from turnledger.domain.errors import DefinitionError
from turnledger.domain.scene import Scene
from turnledger.language.phrases import PhraseReader


class ScriptedInterpreter:
    """For `App(interpreter=...)`: maps a message's text to its `Understanding`, or to its one `Act`.

    An exception is raised instead. A text that is not in the script goes to the phrase reader.
    """

    def __init__(self, script: Mapping[str, Understanding | Act | Exception]) -> None:
        for text, meaning in script.items():
            if not isinstance(meaning, Understanding | Act | Exception):
                raise DefinitionError(f"Script {text!r} with an Understanding, an Act or an exception.")
        self._script = dict(script)

    async def understand(self, scene: Scene, /) -> Understanding:
        meaning = self._script.get(scene.turn.input.text)
        if meaning is None:
            return await PhraseReader().understand(scene)
        if isinstance(meaning, Exception):
            raise meaning
        return Understanding(acts=(meaning,)) if isinstance(meaning, Act) else meaning
