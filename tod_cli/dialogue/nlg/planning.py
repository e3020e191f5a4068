"""Turns system acts into a `ResponsePlan`: the text of each placeholder, and a suffix."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import singledispatchmethod
from typing import assert_never

from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.schema import Domain, Slot
from tod_cli.dialogue.nlg.realization import (
    SurfaceRealizer,
    get_indefinite_article,
    get_request_question,
)
from tod_cli.dialogue.nlg.reasons import format_act_reason, format_reason
from tod_cli.dialogue.nlg.response_plan import BookingOutcome, ResponsePlan
from tod_cli.dialogue.nlg.templates import (
    get_default_templates,
    get_schema_template,
    render_response,
    restore_case,
)
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.reasons import BookingImmutable
from tod_cli.kb.knowledge_base import KnowledgeBase

_OPERATION_NOUNS = {"book": "booking", "change": "change", "cancel": "cancellation"}


def build_response_plan(
    kb: KnowledgeBase, system_acts: Sequence[acts.SystemAct], today: date
) -> ResponsePlan:
    """Plan the response for `system_acts`: the first gets the template, the rest are its suffix."""
    planner = _Planner(kb, today)
    first_act, *further_acts = system_acts
    plan = planner.plan_act(first_act)
    if not further_acts:
        return plan
    return replace(plan, suffix=" ".join(map(planner.render_act, further_acts)))


class _Planner:
    """Plans or renders one act at a time. `plan_act` dispatches on the act's class."""

    def __init__(self, kb: KnowledgeBase, today: date) -> None:
        self._kb = kb
        self._today = today

    def render_act(self, act: acts.SystemAct) -> str:
        """Return the sentences of `act` without the response decoder."""
        match act:
            case acts.MainAct():
                plan = self.plan_act(act)
                template = get_schema_template(plan, self._kb.schema)
                template = template or restore_case(get_default_templates(plan)[0])
                return render_response(template, plan)
            case acts.InformAttributes(domain, entity, slots):
                return self._build_realizer(domain).format_attributes(entity, slots)
            case acts.InformUnknown(slots):
                labels = join_with_conjunction([slot.label for slot in slots], "or")
                return f"I do not know its {labels}."
            case acts.InformRank():
                return _format_rank(act)
            case acts.InformBounds(domain, constraints):
                bounds = self._build_realizer(domain).format_constraints(constraints)
                return f"You asked for one {bounds}."
            case acts.InformUnavailable(reason):
                return f"It is not available, because {format_reason(reason)}."
            case acts.InformUnconfirmed(domain_name, operation):
                subject = f"{domain_name.replace('_', ' ')} {_OPERATION_NOUNS[operation]}"
                return f"The {subject} was not confirmed, so I have not made it."
        assert_never(act)

    @singledispatchmethod
    def plan_act(self, act: acts.SystemAct) -> ResponsePlan:
        """Return the plan of the main act `act`."""
        raise TypeError(f"{type(act).__name__} has no response template")

    @plan_act.register
    def _plan_fixed_text(
        self, act: acts.Welcome | acts.Acknowledge | acts.DiscardBooking
    ) -> ResponsePlan:
        return _build_plan(act, {})

    @plan_act.register
    def _plan_topics(self, act: acts.Greet | acts.Help | acts.NotUnderstood) -> ResponsePlan:
        nouns = [domain.get_noun(2) for domain in self._kb.schema.domains.values()]
        return _build_plan(act, {"topics": join_with_conjunction(nouns)})

    @plan_act.register
    def _plan_request(self, act: acts.Request) -> ResponsePlan:
        question = " ".join(map(get_request_question, act.slots))
        if act.search:
            return self._build_search_plan(act, act.search, {"question": question}, ["question"])
        if act.is_entity_named and act.entity:
            name = self._build_realizer(act.domain).capitalize_name(act.entity[act.domain.key])
            question = f"I can book {name}. {question}"
        return _build_plan(act, {"question": question})

    @plan_act.register
    def _plan_change_request(self, act: acts.RequestChange) -> ResponsePlan:
        question = f"What would you like to change about {act.booking.description}?"
        return _build_plan(act, {"question": question})

    @plan_act.register
    def _plan_value_confirmation(self, act: acts.ConfirmValue) -> ResponsePlan:
        noun = act.domain.get_noun()
        criteria = self._build_realizer(act.domain).format_constraints({act.slot.name: act.value})
        return _build_plan(act, {"question": f"{get_indefinite_article(noun)} {noun} {criteria}"})

    @plan_act.register
    def _plan_narrowing(self, act: acts.Narrow) -> ResponsePlan:
        question = get_request_question(act.slot)
        if act.choices:
            realizer = self._build_realizer(act.domain)
            choices = [realizer.format_literal(act.slot, cell) for cell in act.choices]
            question = f"The choices include {join_with_conjunction(choices)}. {question}"
        required = ["choice"]
        if act.choices is not None:
            required.append("question")
        elif act.domain.is_timetable:
            required.append("criteria")
        values = self._format_match_count(act.domain, act.search) | {"question": question}
        return self._build_search_plan(act, act.search, values, required)

    @plan_act.register
    def _plan_offer(self, act: acts.Offer) -> ResponsePlan:
        required = [act.domain.key]
        if act.domain.is_timetable:
            required += ["criteria", "features"]
        values = self._format_match_count(act.domain, act.search)
        return self._build_search_plan(act, act.search, values, required)

    @plan_act.register
    def _plan_description(self, act: acts.Describe) -> ResponsePlan:
        plan = self._build_search_plan(act, act.search, {}, [act.domain.key, "summary"])
        return replace(plan, is_available=act.is_available)

    @plan_act.register
    def _plan_answer(self, act: acts.Answer) -> ResponsePlan:
        required = [slot.name for slot in act.slots]
        if act.is_entity_named and act.domain.key not in required:
            required.insert(0, act.domain.key)
        return self._build_search_plan(act, act.search, {}, required)

    @plan_act.register
    def _plan_list(self, act: acts.ListEntities) -> ResponsePlan:
        options = self._build_realizer(act.domain).enumerate_entities(act.entities)
        if act.remaining_count:
            options = f"{options}, and {act.remaining_count} more"
        return self._build_search_plan(act, act.search, {"options": options}, ["options"])

    @plan_act.register
    def _plan_no_match(self, act: acts.NoMatch) -> ResponsePlan:
        values = self._format_match_count(act.domain, act.search)
        values["advice"] = _format_relaxation_suggestion(act.domain.slots, act.relaxations)
        return self._build_search_plan(act, act.search, values, ["things", "criteria", "advice"])

    @plan_act.register
    def _plan_explanation(self, act: acts.Explain) -> ResponsePlan:
        reason = format_act_reason(act.reason, self._kb, self._today)
        outcome = None
        if isinstance(act.reason, BookingImmutable):
            outcome = BookingOutcome("failed", reason=reason)
        return replace(_build_plan(act, {"reason": reason}, outcome), match_count=act.match_count)

    @plan_act.register
    def _plan_refusal(self, act: acts.RefuseBooking) -> ResponsePlan:
        reason = format_act_reason(act.reason, self._kb, self._today)
        return _build_plan(act, {"reason": reason}, BookingOutcome("failed", reason=reason))

    @plan_act.register
    def _plan_booking_confirmation(self, act: acts.ConfirmBooking) -> ResponsePlan:
        previous = act.previous_booking
        if previous and act.operation == "cancel":
            request = f"a cancellation of booking {previous.reference}: {previous.description}"
            return _build_plan(act, {"request": request})
        subject = f"a change to booking {previous.reference}" if previous else "a new booking"
        description = self._build_realizer(act.domain).describe_reservation(
            act.reservation, act.row
        )
        return _build_plan(act, {"request": f"{subject}: {description}"})

    @plan_act.register
    def _plan_booking_report(self, act: acts.BookingAct) -> ResponsePlan:
        values = {"details": act.booking.description, "reference": act.booking.reference}
        return _build_plan(act, values, _get_booking_outcome(act))

    def _build_realizer(self, domain: Domain) -> SurfaceRealizer:
        return SurfaceRealizer(self._kb, domain, self._today)

    def _format_match_count(self, domain: Domain, search: acts.SearchSummary) -> dict[str, str]:
        """Return the placeholders of "I found [choice] [things] [criteria]" for `search`."""
        realizer = self._build_realizer(domain)
        return {
            "choice": str(search.match_count),
            "things": realizer.get_entity_noun(search.constraints, search.match_count),
            "criteria": realizer.format_constraints(search.constraints, search.match_count),
        }

    def _build_search_plan(
        self,
        act: acts.DomainAct,
        search: acts.SearchSummary,
        act_values: Mapping[str, str],
        required: Iterable[str],
    ) -> ResponsePlan:
        """Plan `act` with `act_values`, and the cells of its entity or else of all matches."""
        realizer = self._build_realizer(act.domain)
        if act.entity:
            columns = search.compared_columns
            values = realizer.format_cells(act.entity)
            values["summary"] = realizer.summarize_entity(act.entity, columns)
            values["features"] = realizer.format_features(act.entity, search.constraints, columns)
        else:
            values = realizer.format_cells(_get_shared_cells(act.domain, search))
        values.update(act_values)
        values = {name: text for name, text in values.items() if text}
        return ResponsePlan(
            act_type=act.act_type,
            domain=act.domain,
            values=values,
            required_placeholders=tuple(name for name in required if name in values),
            constraints=search.constraints,
            match_count=search.match_count,
            entity=act.entity,
        )


def _build_plan(
    act: acts.MainAct, values: Mapping[str, str], outcome: BookingOutcome | None = None
) -> ResponsePlan:
    """Plan `act`, whose template must use all of `values`."""
    return ResponsePlan(
        act.act_type, act.domain, values, tuple(values), entity=act.entity, booking_outcome=outcome
    )


def _get_booking_outcome(act: acts.BookingAct) -> BookingOutcome | None:
    match act:
        case acts.ReportBooked():
            return BookingOutcome("booked", act.booking)
        case acts.ReportChanged():
            return BookingOutcome("changed", act.booking, act.previous_booking)
        case acts.ReportCancelled():
            return BookingOutcome("cancelled", act.booking, act.previous_booking)
    return None


def _get_shared_cells(domain: Domain, search: acts.SearchSummary) -> dict[str, str]:
    """Return the cells that the constraints of `search` fix for every match."""
    cells = {}
    for name, value in search.constraints.items():
        slot = domain.slots[name]
        if value.single_literal and not slot.bound and slot.type != "name":
            cells[name] = value.single_literal
    return cells


def _format_relaxation_suggestion(slots: Mapping[str, Slot], relaxations: Mapping[str, int]) -> str:
    """Suggest the first of `relaxations`."""
    if not relaxations:
        return "Try asking for something else."
    name, match_count = next(iter(relaxations.items()))
    verb = "is" if match_count == 1 else "are"
    return f"Without the {slots[name].label}, there {verb} {match_count}."


def _format_rank(act: acts.InformRank) -> str:
    if act.match_count == 1:
        return "It is the only match."
    slot = act.domain.slots[act.sort_order.column]
    first, last = ("lowest", "highest") if slot.value_type.is_numeric else ("earliest", "latest")
    superlative = last if act.sort_order.descending else first
    return f"It has the {superlative} {slot.label} of the {act.match_count} that match."
