import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from tod_cli.ui.chat.prompt import ChatCompleter


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/un", ["/unset", "/undo"]),
        ("/set t", ["train", "taxi"]),
        ("/set hotel st", ["stars", "stay"]),
        ("/set restaurant name the t", ["the tin ladle"]),
        ("/set restaurant area do", ["dontcare"]),
        ("/set hotle st", []),
        ("/kb hotel ", []),
        ("book the tin l", ["The Tin Ladle"]),
    ],
)
def test_get_completions_by_position(kb, line, expected):
    completions = ChatCompleter(kb).get_completions(Document(line), CompleteEvent())
    assert [completion.text for completion in completions] == expected
