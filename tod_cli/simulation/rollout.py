"""Rollouts of the user simulator against the real policy, which yield labeled dialogues."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import msgspec

from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.dialogue_act import Intent, TurnPrediction
from tod_cli.core.schema import Domain
from tod_cli.core.system_act import SystemActType
from tod_cli.core.tracker_io import ResponseExample, TrainingExample
from tod_cli.data.preprocessing.examples import extract_examples
from tod_cli.dialogue.dialogue_manager import run_policy
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.nlg.planning import build_response_plan
from tod_cli.dialogue.nlg.response_plan import ResponsePlan
from tod_cli.dialogue.nlg.templates import get_default_templates, render_response
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.inference.mintl.serialization import ENTITY_MEMORY_TURNS
from tod_cli.kb.booking_store import Booking, BookingStore
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table_io import Row
from tod_cli.simulation.actions.answers import accept_entity
from tod_cli.simulation.actions.domain_switch import clear_domain, return_to_domain
from tod_cli.simulation.actions.opening import open_domain
from tod_cli.simulation.actions.small_talk import generate_out_of_domain, thank_system
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.noise import add_noise
from tod_cli.simulation.system_paraphrases import paraphrase_response, propose_booking_details
from tod_cli.simulation.system_turn import SystemTurn, find_mentioned_entities
from tod_cli.simulation.user_nlg import UserNlg
from tod_cli.simulation.user_simulator import RESUMPTION_ACTIONS, sample_next_utterance

MAX_TURNS_PER_DOMAIN = 10
OUT_OF_DOMAIN_PROBABILITY = 0.06  # per turn
SEARCH_ONLY_PROBABILITY = 0.5  # per dialogue: the user edits constraints, then leaves the domain
UNCERTAIN_EDIT_PROBABILITY = 0.05  # per turn with edits: the policy may then check a value
PARAPHRASE_PROBABILITY = 0.5  # per system turn in an unseen domain
PROPOSAL_PROBABILITY = 0.15  # the part of PARAPHRASE_PROBABILITY that proposes booking details

_CONVERSATION_ID = ""
_ACCEPTABLE_ACT_TYPES = (SystemActType.OFFER, SystemActType.DESCRIBE, SystemActType.ANSWER)


def generate_dialogues(
    kb: KnowledgeBase, seed: int, today: date, is_seen_schema: bool = True
) -> Iterator[tuple[Dialogue, list[ResponsePlan]]]:
    """Yield an infinite sequence of dialogues about `kb`, each with its turns' response plans.

    Unless `is_seen_schema` is true, system responses are also paraphrased, and an
    entity's name enters the state only when the user selects it.
    """
    rng = random.Random(f"{seed} generator")
    nlg = UserNlg(kb, rng, today)
    for dialogue_index in itertools.count():
        kb.set_today(today)
        rollout = DialogueRollout(kb, nlg, rng, is_seen_schema=is_seen_schema)
        rollout.run()
        dialogue_id = f"generated-{dialogue_index}"
        dialogue = Dialogue(dialogue_id, tuple(rollout.turns), extra={"generated": True})
        yield dialogue, rollout.response_plans


def generate_examples(
    kb: KnowledgeBase, count: int, seed: int, today: date, is_seen_schema: bool = True
) -> list[TrainingExample]:
    """Return the first `count` turns of `generate_dialogues` as training examples."""

    def iterate_examples() -> Iterator[TrainingExample]:
        for dialogue, plans in generate_dialogues(kb, seed, today, is_seen_schema):
            for turn_index, example in extract_examples(dialogue):
                plan = plans[turn_index]
                template = dialogue.turns[turn_index].template or ""
                response = ResponseExample(plan.kb_state, plan.system_act_tokens, template)
                yield replace(
                    example, response=response, weight=1.0, today=today, is_synthetic=True
                )

    return list(itertools.islice(iterate_examples(), count))


class DialogueRollout:
    """One simulated dialogue. `run` fills `turns` and `response_plans`."""

    def __init__(
        self, kb: KnowledgeBase, nlg: UserNlg, rng: random.Random, *, is_seen_schema: bool
    ) -> None:
        self._kb = kb
        self._nlg = nlg
        self._rng = rng
        self._is_seen_schema = is_seen_schema
        booking_store = BookingStore.open_in_memory(rng.getrandbits(32))
        self._booking_context = BookingContext(booking_store, _CONVERSATION_ID, nlg.today)
        self._is_search_only = rng.random() < SEARCH_ONLY_PROBABILITY
        self._dialogue_state = DialogueState()
        self._system_turns: list[SystemTurn] = []
        self.turns: list[Turn] = []
        self.response_plans: list[ResponsePlan] = []

    def run(self) -> None:
        """Simulate the dialogue over one to three domains."""
        rng = self._rng
        all_domains = list(self._kb.schema.domains.values())
        domain_count = min(len(all_domains), rng.choice((1, 1, 2, 2, 3)))
        domains = rng.sample(all_domains, domain_count)
        domains.sort(key=lambda domain: domain.is_fleet)  # a taxi follows its destination's domain
        if rng.random() < 0.2:
            self._run_turn(generate_out_of_domain(self._build_context(domains[0])), None)
        for index, domain in enumerate(domains):
            opening = self._sample_opening(domains, index)
            max_turn_count = rng.randint(1, 4) if self._is_search_only else MAX_TURNS_PER_DOMAIN
            self._run_domain(domain, opening, max_turn_count)
            if index > 0 and rng.random() < 0.4:
                earlier_domain = rng.choice(domains[:index])
                utterance = return_to_domain(self._build_context(earlier_domain))
                self._run_domain(earlier_domain, utterance, max_turn_count=2)
        if rng.random() < 0.3:
            closing = thank_system(self._build_context(domains[-1]))
            self._run_turn(closing, self._dialogue_state.active_domain)

    def _sample_opening(self, domains: list[Domain], index: int) -> SimulatedUtterance:
        """Open `domains[index]`, sometimes after a clause about another domain."""
        opening = open_domain(self._build_context(domains[index]))
        if index > 0 and self._rng.random() < 0.3:
            previous_domain = domains[index - 1]
            if closing := self._sample_closing(previous_domain):
                return self._join_utterances(closing, previous_domain, opening)
        elif index == 0 and len(domains) > 1 and self._rng.random() < 0.4:
            other_opening = open_domain(self._build_context(domains[-1]))
            return self._join_utterances(other_opening, domains[-1], opening)
        return opening

    def _sample_closing(self, domain: Domain) -> SimulatedUtterance | None:
        """Clear `domain` or accept its entity, if that is a valid response to the last act."""
        context = self._build_context(domain)
        action = self._rng.choice((clear_domain, accept_entity, accept_entity))
        utterance = action(context)
        if self._dialogue_state.active_domain != domain.name:
            return None
        if action is accept_entity and context.system_act_type not in _ACCEPTABLE_ACT_TYPES:
            return None
        return utterance

    def _join_utterances(
        self, first: SimulatedUtterance, first_domain: Domain, second: SimulatedUtterance
    ) -> SimulatedUtterance:
        """Prefix `second` with `first`, keeping the act and the active domain of `second`."""
        may_have_coreference = "same" in first.text or "same" in second.text
        if first.act.intent == Intent.BOOK or may_have_coreference:
            return second
        text = self._nlg.fill_template(
            "join_domains", utterance=first.text.rstrip("?"), continuation=second.text
        )
        first_updates = {(first_domain.name, name): value for name, value in first.updates.items()}
        return replace(second, text=text, other_domain_updates=first_updates)

    def _run_domain(
        self, domain: Domain, utterance: SimulatedUtterance | None, max_turn_count: int
    ) -> None:
        """Run turns in `domain`, starting with `utterance`, until the user leaves it."""
        for _ in range(max_turn_count):
            if utterance is None:
                return
            self._run_turn(utterance, domain.name)
            if self._rng.random() < OUT_OF_DOMAIN_PROBABILITY:
                self._run_turn(generate_out_of_domain(self._build_context(domain)), domain.name)
                action = self._rng.choice(RESUMPTION_ACTIONS)
                utterance = action(self._build_context(domain))
            else:
                utterance = self._paraphrase_last_response(domain) or sample_next_utterance(
                    self._build_context(domain), is_search_only=self._is_search_only
                )

    def _paraphrase_last_response(self, domain: Domain) -> SimulatedUtterance | None:
        """Sometimes paraphrase the last response; return the user's answer if that fixes one."""
        random_value = self._rng.random()
        if self._is_seen_schema or random_value > PARAPHRASE_PROBABILITY:
            return None
        context = self._build_context(domain)
        paraphrase = (
            propose_booking_details(context) if random_value < PROPOSAL_PROBABILITY else None
        )
        paraphrase = paraphrase or paraphrase_response(context, self.response_plans[-1])
        if paraphrase is None:
            return None
        self._dialogue_state = msgspec.structs.replace(
            self._dialogue_state, system_response=paraphrase.text
        )
        self.turns[-1] = replace(self.turns[-1], system=paraphrase.text)
        system_act = self._system_turns[-1].act
        self._system_turns[-1] = SystemTurn(system_act, paraphrase.mentioned_entities)
        return paraphrase.user_answer

    def _build_context(self, domain: Domain) -> SimulatorContext:
        last_turn = self._system_turns[-1] if self._system_turns else None
        domain_turn = last_turn if last_turn and last_turn.is_in_domain(domain.name) else None
        mentioned_entities: list[Row] = []
        for system_turn in self._system_turns[-ENTITY_MEMORY_TURNS - 1 :]:
            if system_turn.is_in_domain(domain.name):
                mentioned_entities += system_turn.mentioned_entities
        return SimulatorContext(
            kb=self._kb,
            nlg=self._nlg,
            rng=self._rng,
            domain=domain,
            dialogue_state=self._dialogue_state,
            system_act_type=last_turn.act.act_type if last_turn else None,
            requested_slot_names=domain_turn.requested_slot_names if domain_turn else frozenset(),
            checked_slot_name=domain_turn.checked_slot_name if domain_turn else None,
            mentioned_entities=mentioned_entities,
            active_booking=self._find_active_booking(domain),
            selects_entity_on_request=self._is_seen_schema,
        )

    def _find_active_booking(self, domain: Domain) -> Booking | None:
        bookings = self._booking_context.booking_store.list_active_bookings(_CONVERSATION_ID)
        for booking in reversed(bookings):
            if booking.reservation.domain == domain.name:
                return booking
        return None

    def _run_turn(self, utterance: SimulatedUtterance, domain_name: str | None) -> None:
        """Give the labels of `utterance` to the policy as its prediction, and record the turn."""
        rng = self._rng
        updates = dict(utterance.other_domain_updates)
        if domain_name:
            updates |= {(domain_name, name): value for name, value in utterance.updates.items()}
        previous_state = self._dialogue_state.belief_state
        state = previous_state.with_values(updates)
        text = self._add_noise(utterance)
        edits = previous_state.compute_edits(state)
        uncertain_edit = None
        if edits and rng.random() < UNCERTAIN_EDIT_PROBABILITY:
            uncertain_edit = rng.choice(edits)
        prediction = TurnPrediction(domain_name, edits, (utterance.act,), uncertain_edit)
        referenced_booking = self._booking_context.find_referenced_booking(text)
        result = run_policy(
            self._kb, self._booking_context, self._dialogue_state, prediction, referenced_booking
        )

        plan = build_response_plan(self._kb, result.system_acts, self._nlg.today)
        templates = get_default_templates(plan)
        template = templates[0] if rng.random() < 0.5 else rng.choice(templates)
        response = render_response(template, plan)
        self._dialogue_state = msgspec.structs.replace(
            result.dialogue_state, system_response=response
        )
        turn = Turn(text, response, state, domain=domain_name, act=utterance.act, template=template)
        self.turns.append(turn)
        self.response_plans.append(plan)
        mentioned_entities = find_mentioned_entities(result.main_act, template)
        self._system_turns.append(SystemTurn(result.main_act, mentioned_entities))

    def _add_noise(self, utterance: SimulatedUtterance) -> str:
        if utterance.act.intent == Intent.OTHER:
            return utterance.text
        # A typo in a value that is in no table could not be corrected, so those are protected.
        protected_literals: list[str] = []
        for value in (*utterance.updates.values(), *utterance.other_domain_updates.values()):
            if value is not None and not self._kb.has_value(value.single_literal or ""):
                protected_literals += value.literals
        return add_noise(utterance.text, " ".join(protected_literals), self._rng)
