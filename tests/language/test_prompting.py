import pickle

import pytest

from turnledger.domain.errors import SetupError
from turnledger.language.prompting import Prompts


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("repair.md", "Più {cura}.\nAgain.".encode()),
        ("repair.md", "Più {cura}.\r\nAgain.\r\n".encode("utf-8-sig")),
        ("repair.MD", "\nPiù {cura}.\nAgain.\n\n".encode()),
    ],
)
def test_a_file_replaces_its_prompt_alone_and_travels_without_its_folder(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    (tmp_path / "._repair.md").write_bytes(b"\0\xff")
    pickled = pickle.dumps(Prompts.load(tmp_path))
    (tmp_path / name).unlink()
    assert pickle.loads(pickled).texts == {**Prompts.load().texts, "repair": "Più {cura}.\nAgain."}


@pytest.mark.parametrize(
    ("name", "saved", "advice"),
    [
        ("repiar.md", b"Again.", "repiar.md in .* replaces no prompt"),
        ("repair.txt", b"Again.", "holds no prompt"),
        ("repair.md", b" \n", "is empty"),
        ("repair.md", "Più".encode("cp1252"), "Save it as UTF-8"),
        ("repair.md", "Again".encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_a_file_that_would_be_ignored_or_misread_is_refused(tmp_path, name, saved, advice):
    (tmp_path / name).write_bytes(saved)
    with pytest.raises(SetupError, match=advice):
        Prompts.load(tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(SetupError, match="nowhere"):
        Prompts.load(tmp_path / "nowhere")
