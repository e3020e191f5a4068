"""The faithfulness check on the response decoder's templates."""

import pytest

SEARCH_LINE = "restaurant search food=italian price=cheap"


def test_filter_keeps_supported_template(open_chat):
    template = "i have [choice] [price] [food] [things]. [name] is in the [area]."
    record = open_chat(template=template)(SEARCH_LINE)
    assert record["decoded"]
    assert record["reply"] == (
        "I have 2 cheap Italian restaurants. The Tin Ladle is in the centre."
    )


def test_render_response_adjusts_article(open_chat):
    record = open_chat(template="[name] is a [food] restaurant.")(SEARCH_LINE)
    assert record["reply"] == "The Tin Ladle is an Italian restaurant."


@pytest.mark.parametrize(
    "claim",
    [
        "i have booked it for you.",
        "your reference is [reference].",
        "there are 3 more.",
        "there are several.",
        "it has free parking.",
        "it is in the north.",
        "it is available.",
        "the phone number is [area].",
        "there are [choice] [things] in the [area].",
        "there are [choice] [food] [things].",
        "i have no other options.",
        "or would you like [name]?",
    ],
)
def test_filter_drops_unsupported_sentence(open_chat, claim):
    record = open_chat(template=f"how about [name]? {claim}")(SEARCH_LINE)
    assert record["reply"] == "How about The Tin Ladle?"


@pytest.mark.parametrize(
    ("template", "is_decoded"),
    [
        ("[id] leaves at [leave] and arrives at [arrive].", True),
        ("[id] leaves at [arrive] and arrives at [leave].", False),
        ("[id] leaves at [leave].", False),
    ],
)
def test_filter_requires_requested_slots_with_matching_cues(open_chat, template, is_decoded):
    record = open_chat(template=template)(
        "train ask destination=southby day=saturday ?leave ?arrive"
    )
    assert record["decoded"] is is_decoded
    assert record["reply"].index("06:10") < record["reply"].index("07:00")


def test_filter_rejects_booking_claim_in_confirmation(open_chat):
    send_lines = open_chat(template="i have booked [request].")
    record = send_lines("restaurant book food=spanish day=friday time=19:00 people=2")
    assert not record["decoded"]
    assert record["reply"].endswith("Shall I go ahead?")


def test_filter_rejects_bare_placeholder(open_chat):
    send_lines = open_chat(template="how about [name], [price] and is in the [area]?")
    record = send_lines("restaurant search food=italian area=dontcare")
    assert record["entity"]
    assert not record["decoded"]
    assert "and is in" not in record["reply"]
