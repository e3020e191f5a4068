from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.fake_model import TODAY
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.api import Bot, TodError, read_corpus
from tod_cli.kb.booking_store import BookingStore

pytestmark = pytest.mark.shipped_model

CONVERSATIONS = [
    ["italian food in the north", "what is the phone number?", "no, make it spanish"],
    ["a hotel with 4 stars", "with parking", "thanks"],
    ["a cheap restaurant", "book it for 2 at 7pm on friday", "yes"],
]


@pytest.fixture(scope="module")
def bot():
    return Bot(domain=DOMAIN_DIRECTORY)


def run_conversation(bot, utterances):
    with bot.chat(today=TODAY) as chat:
        return [(result.reply, result.state) for result in map(chat.say, utterances)]


def test_bot_concurrent_chats_match_sequential_chats(bot):
    expected = [run_conversation(bot, utterances) for utterances in CONVERSATIONS]
    with ThreadPoolExecutor(6) as executor:
        actual = list(executor.map(partial(run_conversation, bot), CONVERSATIONS * 4))
    final_states = {turns[-1][1] for turns in expected}
    assert actual == expected * 4
    assert len(final_states) == len(CONVERSATIONS)
    assert not BookingStore.open_persistent().list_bookings()


def test_chat_opened_on_another_thread_saves_and_resumes(tmp_path):
    bot = Bot(domain=DOMAIN_DIRECTORY, real=True)
    save_path = tmp_path / "chat.jsonl"
    with ThreadPoolExecutor(1) as executor:
        chat = executor.submit(bot.chat, today=TODAY, save=save_path).result()
    with chat:
        state = chat.say("italian food in the north").state
    [saved_dialogue] = read_corpus(save_path)
    assert state
    assert saved_dialogue.turns[0].predicted == state
    with bot.chat(save=save_path, resume=True) as resumed_chat:
        assert resumed_chat.dialogue_state.belief_state == state


def test_chat_set_normalizes_names_and_values(bot):
    chat = bot.chat()
    [edit] = chat.set({("hotel", "stars"): "four"})
    assert edit.new == "4"
    assert chat.set({("Hotel", "Stars"): "4"}) == ()
    assert chat.set({("hotel", "stars"): 4, ("hotel", "day"): ""}) == ()


def test_chat_set_rejects_unknown_slot(bot):
    with pytest.raises(TodError, match='no slot "colour"'):
        bot.chat().set({("hotel", "colour"): "red"})


def test_chat_say_rejects_overlong_utterance(bot):
    with pytest.raises(TodError, match="the limit is 100,000"):
        bot.chat().say("word " * 60_000)


def test_bot_chat_rejects_resume_unless_real(bot):
    with pytest.raises(TodError, match="real=True"):
        bot.chat(resume=True)


def test_bot_rejects_non_model_directory(tmp_path):
    with pytest.raises(TodError, match="is not a model"):
        Bot(tmp_path)


def test_read_corpus_rejects_missing_file(tmp_path):
    with pytest.raises(TodError, match="does not exist"):
        list(read_corpus(tmp_path / "missing.jsonl"))
