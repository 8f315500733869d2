"""Instructions for each task, from files. Nothing is ever substituted into them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from turnledger.domain.errors import DefinitionError, SetupError


@dataclass(frozen=True)
class Prompts:
    """Holds the texts themselves, so a host on another machine needs no copy of the folder."""

    texts: Mapping[str, str]

    @classmethod
    def load(cls, folder: str | Path | None = None) -> Self:
        """The built-in prompts, each replaced by the file `NAME.md` in `folder` if there is one."""
        built_in = _read_folder(Path(__file__).with_name("prompts"))
        if folder is None:
            return cls(built_in)
        replaced = _read_folder(Path(folder))
        names = ", ".join(f"{name}.md" for name in built_in)
        if unknown := sorted(replaced.keys() - built_in.keys()):
            raise SetupError(f"{unknown[0]}.md in {folder} replaces no prompt. The prompts are {names}.")
        if not replaced:
            raise SetupError(f"{folder} holds no prompt. The prompts are {names}.")
        return cls(built_in | replaced)

    def instructions(self, task: str) -> str:
        """A repair has the same, so that a provider can reuse all that it has already read."""
        if task not in self.texts:
            raise DefinitionError(f"The task {task!r} has no prompt file {task}.md.")
        return "\n\n".join(self.texts[name] for name in (task, "common", "repair"))


def _read_folder(folder: Path) -> dict[str, str]:
    try:
        # Editors and archivers leave hidden twins, such as ._read.md.
        files = [f for f in folder.iterdir() if f.suffix.lower() == ".md" and not f.name.startswith(".")]
        return {file.stem: _read_prompt(file) for file in sorted(files)}
    except OSError as error:
        raise SetupError(f"Cannot read prompts from {error.filename}: {error.strerror}.") from error


def _read_prompt(file: Path) -> str:
    not_utf8 = SetupError(f"The prompt {file} is not UTF-8 text. Save it as UTF-8.")
    try:
        text = file.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError:
        raise not_utf8 from None
    if "\0" in text:
        raise not_utf8
    if not text:
        raise SetupError(f"The prompt {file} is empty. Delete it to use the built-in one.")
    return text
