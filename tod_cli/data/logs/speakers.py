"""Resolution of a log's speaker names to the user and the system."""

import re
from collections.abc import Sequence
from functools import lru_cache

from tod_cli.core.errors import TodError
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.formats.turn_pairing import SPEAKERS
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs.message import Message, Role

_ROLES = {name: Role.USER if is_user else Role.SYSTEM for name, is_user in SPEAKERS.items()}
_ROLES |= dict.fromkeys("enduser prompter inbound incoming".split(), Role.USER)
_ROLES |= dict.fromkeys(
    "model gpt chatgpt support staff rep representative advisor adviser receptionist supervisor "
    "customerservice customersupport customercare humanagent outbound outgoing".split(),
    Role.SYSTEM,
)
_ROLES |= dict.fromkeys(
    "developer tool function functioncall functionresponse toolcall toolresult toolresponse "
    "observation ipython action event note internalnote".split(),
    Role.NON_UTTERANCE,
)
_ROLES["aimessagechunk"] = Role.SYSTEM  # LangChain's type for a streamed reply
# These name a role within a longer name too, as in "Agent Sam" or "HotelBot".
_ROLE_WORDS = set(
    "user customer client caller visitor bot chatbot assistant agent operator".split()
)
_ROLE_WORDS |= {"support", "advisor", "representative", "supervisor"}
_LANGUAGE_MODEL_NAMES = {"assistant", "gpt", "model"}  # beside these, "system" is a prompt
_NAME_SEPARATOR = re.compile(r"[()\[\],/|:]| - ")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MAX_NAME_LENGTH = 100


@lru_cache(maxsize=4096)
def classify_speaker(speaker: str) -> Role | None:
    """Return the role that the name `speaker` states, as "Agent (Sam)" does, if exactly one."""
    parts = _split_name(speaker)
    roles = {_ROLES.get(part.rstrip("0123456789")) for part in parts} - {None}
    if not roles:
        words = {word.lower() for word in _WORD.findall(speaker[:_MAX_NAME_LENGTH])}
        roles = {_ROLES[word] for word in words & _ROLE_WORDS}
        if roles == {Role.USER} and words & {"service", "services", "care", "success"}:
            return Role.SYSTEM
    return roles.pop() if len(roles) == 1 else None


@lru_cache(maxsize=4096)
def is_role_name(speaker: str) -> bool:
    """Return whether `speaker` is only a role, and so has no name to keep as metadata."""
    return normalize_alphanumeric(speaker) in _ROLES


def get_explicit_role(speaker: str, options: LogOptions) -> Role | None:
    """Return the role that `options` gives to `speaker` by name."""
    if not (options.user_speakers or options.system_speakers):
        return None
    for spellings in ([_normalize_name(speaker)], _split_name(speaker)):
        if any(_normalize_name(name) in spellings for name in options.user_speakers):
            return Role.USER
        if any(_normalize_name(name) in spellings for name in options.system_speakers):
            return Role.SYSTEM
    return None


def resolve_roles(
    messages: Sequence[Message], options: LogOptions, *, is_flat_log: bool
) -> dict[str, Role | None]:
    """Return the role of each speaker of `messages`; raise if one is ambiguous.

    `is_flat_log` is true if `messages` are the rows of a log, and not a single dialogue.
    """
    first_messages: dict[str, Message] = {}
    for message in messages:
        first_messages.setdefault(message.speaker, message)
    roles = {speaker: _get_known_role(speaker, options) for speaker in first_messages}
    aliases = _collect_aliases(roles) if None in roles.values() else {}
    unresolved_speakers = []
    for speaker, role in roles.items():
        if role is None:
            unresolved_speakers.append(speaker)
            roles[speaker] = aliases.get(_normalize_name(speaker)) or _get_default_role(options)
        if roles[speaker] is None or not speaker:
            raise _create_ambiguity_error(first_messages[speaker])
    _check_both_sides(
        roles, first_messages, options, has_unresolved_speakers=bool(unresolved_speakers)
    )
    # A transcript may label one bot both "System" and "Bot".
    if is_flat_log or not _LANGUAGE_MODEL_NAMES.isdisjoint(map(normalize_alphanumeric, roles)):
        roles |= dict.fromkeys(_find_event_speakers(roles, options), Role.NON_UTTERANCE)
    return roles


def _find_event_speakers(roles: dict[str, Role | None], options: LogOptions) -> list[str]:
    """Return the spellings of "system" in `roles`, if another speaker is on the system side.

    Their messages are then prompts or events, unless `options` names them as speakers.
    """
    speakers = [speaker for speaker, role in roles.items() if role is Role.SYSTEM]
    spellings = [speaker for speaker in speakers if normalize_alphanumeric(speaker) == "system"]
    if len(spellings) == len(speakers):
        return []
    return [speaker for speaker in spellings if not get_explicit_role(speaker, options)]


def _get_known_role(speaker: str, options: LogOptions) -> Role | None:
    if explicit_role := get_explicit_role(speaker, options):
        return explicit_role
    role = classify_speaker(speaker)
    # With --user-speaker Agent the sides are swapped, so "Customer" is not the user.
    if role is Role.USER and Role.SYSTEM in map(classify_speaker, options.user_speakers):
        return None
    if role is Role.SYSTEM and Role.USER in map(classify_speaker, options.system_speakers):
        return None
    return role


def _get_default_role(options: LogOptions) -> Role | None:
    """Return the role of every speaker that `options` leaves out, if it names only one side."""
    if bool(options.user_speakers) == bool(options.system_speakers):
        return None
    return Role.SYSTEM if options.user_speakers else Role.USER


def _collect_aliases(roles: dict[str, Role | None]) -> dict[str, Role | None]:
    """Map "sam" to the role of "Agent (Sam)", or to None if both sides use that name."""
    aliases: dict[str, Role | None] = {}
    for speaker, role in roles.items():
        if role is None:
            continue
        for part in _split_name(speaker):
            aliases[part] = role if aliases.get(part, role) is role else None
    return aliases


def _check_both_sides(
    roles: dict[str, Role | None],
    first_messages: dict[str, Message],
    options: LogOptions,
    *,
    has_unresolved_speakers: bool,
) -> None:
    """Raise if several speakers, such as "User 1" and "User 2", all fall on one side."""
    speakers = [speaker for speaker, role in roles.items() if role is not Role.NON_UTTERANCE]
    sides = {roles[speaker] for speaker in speakers}
    if len(sides) != 1 or len(set(map(_normalize_name, speakers))) < 2:
        return
    if all(get_explicit_role(speaker, options) for speaker in speakers):
        return
    if has_unresolved_speakers or sides == {Role.USER}:
        names = join_with_conjunction([f'"{speaker}"' for speaker in speakers[:5]])
        raise TodError(
            f"{first_messages[speakers[1]].location}: {names} would all be on one side of the "
            "dialogue. Name the user with --user-speaker, or the bot with --system-speaker."
        )


def _create_ambiguity_error(message: Message) -> TodError:
    if not message.speaker:
        return TodError(
            f"{message.location} has no speaker. Add one, or name its column with --speaker-column."
        )
    return TodError(
        f'{message.location}: cannot tell whether "{message.speaker[:_MAX_NAME_LENGTH]}" is the '
        "user or the bot. Name the user with --user-speaker, or the bot with --system-speaker."
    )


def _split_name(speaker: str) -> list[str]:
    parts = _NAME_SEPARATOR.split(speaker[:_MAX_NAME_LENGTH])
    return [_normalize_name(part) for part in parts if part.strip()]


def _normalize_name(name: str) -> str:
    return normalize_alphanumeric(name) or name.strip()
