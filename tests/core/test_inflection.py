"""Noun inflection and lists."""

import pytest

from tod_cli.core.inflection import join_with_conjunction, pluralize, singularize


@pytest.mark.parametrize(
    ("singular", "plural"),
    [
        ("child", "children"),
        ("shelf", "shelves"),
        ("series", "series"),
        ("person", "people"),
        ("bus", "buses"),
        ("taxi", "taxis"),
        ("movie", "movies"),
        ("address", "addresses"),
        ("guest house", "guest houses"),
        ("place to stay", "places to stay"),
    ],
)
def test_pluralize_and_singularize_common_noun(singular, plural):
    assert pluralize(singular) == plural
    assert singularize(plural) == singular
    assert pluralize(plural) == plural
    assert singularize(singular) == singular


@pytest.mark.parametrize(
    ("items", "expected"),
    [([], ""), (["a"], "a"), (["a", "b"], "a or b"), (["a", "b", "c"], "a, b or c")],
)
def test_join_with_conjunction_item_count(items, expected):
    assert join_with_conjunction(items, "or") == expected
