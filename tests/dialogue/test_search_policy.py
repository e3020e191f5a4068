"""Searching, listing and answering through a chat."""

from tod_cli.kb.knowledge_base import KnowledgeBase


def get_entity_name(record):
    return record["entity"]["name"]


def test_search_many_matches_requests_slot(send_lines):
    record = send_lines("restaurant search food=italian")
    assert record["matches"] == {"restaurant": 4}
    assert (
        record["reply"] == "I found 4 restaurants serving Italian food. Which price would you like?"
    )
    assert record["entity"] is None


def test_another_moves_focus_through_matches(send_lines):
    assert (
        get_entity_name(send_lines("restaurant search food=italian price=cheap|moderate"))
        == "The Tin Ladle"
    )
    assert get_entity_name(send_lines("another")) == "Pasta Loft"
    assert send_lines("ask ?phone")["reply"] == "The phone number is 01632 960005."
    assert "last match" in send_lines("another", "another")["reply"]


def test_another_ignores_name_constraint(send_lines):
    send_lines("restaurant search food=italian area=dontcare", "ask 'name=the tin ladle' ?phone")
    assert get_entity_name(send_lines("another")) == "Forno Nove"
    assert "Forno Nove" in send_lines("book day=friday time=19:00 people=2")["reply"]


def test_pick_indexes_listed_entities(send_lines):
    response = send_lines("restaurant list")["reply"]
    assert "(2) Jardín Azul" in response
    assert "and 1 more" in response
    assert get_entity_name(send_lines("pick #2")) == "Jardín Azul"
    assert get_entity_name(send_lines("pick #-1")) == "Pasta Loft"
    assert "only 5" in send_lines("pick #9")["reply"]


def test_list_repeated_gives_next_page(send_lines):
    send_lines("restaurant list", "list")
    assert get_entity_name(send_lines("pick #1")).startswith("[phone]")


def test_ask_uses_focus_of_its_domain(send_lines):
    send_lines("restaurant search food=spanish", "hotel search stars=4")
    assert "01632 960002" in send_lines("restaurant ask ?phone")["reply"]


def test_search_new_constraint_clears_focus(send_lines):
    send_lines("restaurant search 'name=copper wok'")
    assert get_entity_name(send_lines("search food=spanish")) == "Jardín Azul"


def test_search_new_name_overrides_constraints(send_lines):
    record = send_lines("restaurant search food=spanish", "search 'name=copper wok'")
    assert get_entity_name(record) == "Copper Wok"
    assert record["matches"] == {"restaurant": 0}


def test_ask_with_edit_keeps_focus(send_lines):
    send_lines("hotel search stars=0")
    assert send_lines("ask parking=yes ?parking")["reply"] == "It has no parking."


def test_ask_names_entity_if_another_is_mentioned(send_lines):
    send_lines("restaurant search name='pasta loft'")
    assert "Pasta Loft" not in send_lines("ask ?phone")["reply"]
    assert "Pasta Loft" in send_lines("ask ?phone forno nove")["reply"]


def test_search_no_match_suggests_relaxation(send_lines):
    assert send_lines("restaurant search food=spanish area=south")["reply"] == (
        "Sorry, I found no restaurants serving Spanish food in the south. "
        "Without the food, there are 2."
    )


def test_ask_unknown_cell(send_lines):
    record = send_lines("restaurant ask food=chinese ?phone")
    assert record["reply"] == "That is Copper Wok. I do not know its phone number."
    assert record["entity"]["phone"] is None


def test_search_states_time_bounds(send_lines):
    assert send_lines("train search leave=18:31")["entity"] is None
    reply = send_lines("search destination=northby day=friday")["reply"]
    assert "leaving after 18:31" in reply
    assert "leaving at 23:18 and arriving at 00:08" in reply


def test_search_placeholder_in_cell_stays_text(send_lines):
    record = send_lines("restaurant search price=cheap area=south")
    assert record["reply"].startswith("[phone] {name} [bold] is a restaurant")


def test_search_confirms_uncertain_value(send_lines):
    record = send_lines("restaurant search food=spanish unsure")
    assert record["reply"].startswith("Did you mean a restaurant")
    assert record["entity"] is None
    assert send_lines("yes")["entity"]["name"] == "Jardín Azul"


def test_ask_without_focus_lists_choices(send_lines):
    record = send_lines("restaurant search", "ask ?food")
    assert "The choices include Italian" in record["reply"]
    assert record["entity"] is None
    assert "choices" not in send_lines("pick #2", "ask ?food")["reply"]


def test_yes_after_narrow_offers_entity(send_lines):
    assert get_entity_name(send_lines("restaurant search food=italian", "yes")) == "The Tin Ladle"


def test_list_distinguishes_equal_names(open_chat, domain_directory):
    with (domain_directory / "restaurant.csv").open("a", encoding="utf-8") as table_file:
        table_file.write("Copper Wok,Chinese,cheap,south,?,12:00,22:00,20\n")
    send_lines = open_chat(KnowledgeBase.open(domain_directory))
    response = send_lines("restaurant list price=cheap")["reply"]
    assert "(1) The Tin Ladle, (2) Copper Wok in the north," in response
    assert "(4) Copper Wok in the south." in response


def test_search_name_with_separator(open_chat, domain_directory):
    with (domain_directory / "restaurant.csv").open("a", encoding="utf-8") as table_file:
        table_file.write("Salt,British,cheap,north,?,12:00,22:00,20\n")
        table_file.write("Salt | Vinegar,Fish | Chips,cheap,south,?,12:00,22:00,20\n")
    send_lines = open_chat(KnowledgeBase.open(domain_directory))
    record = send_lines(r"restaurant search 'name=salt \| vinegar'")
    assert record["matches"] == {"restaurant": 1}
    assert record["reply"].startswith("Salt | Vinegar is a restaurant serving Fish | Chips food")
    record = send_lines("book day=friday time=19:00 people=2", "yes")
    assert record["reply"].startswith("I have booked Salt | Vinegar for 2 people")
    record = send_lines(r"taxi book 'destination=salt \| vinegar' leave=18:00")
    assert "a taxi to Salt | Vinegar leaving at 18:00" in record["reply"]
