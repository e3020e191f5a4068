"""The default and the schema's templates for a response plan, and their lexicalization."""

import re
from collections.abc import Iterable

from tod_cli.core.inflection import join_with_conjunction, singularize
from tod_cli.core.schema import Domain, Schema, Slot
from tod_cli.core.system_act import DEFAULT_TEMPLATES, SystemActType
from tod_cli.core.templates import PLACEHOLDER_PATTERN, find_placeholders, lexicalize
from tod_cli.dialogue.nlg.realization import get_indefinite_article
from tod_cli.dialogue.nlg.response_plan import ResponsePlan

_ARTICLE_PATTERN = re.compile(rf"\b(an?|[Tt]he) (?={PLACEHOLDER_PATTERN.pattern})")
_CAPITAL_PATTERN = re.compile(r"(?:^|(?<=[.!?] ))[a-z]|\bi\b|(?<!\[)\bid\b")


def get_default_templates(plan: ResponsePlan) -> list[str]:
    """Return the default templates that use all required placeholders of `plan`, and no others."""
    domain = plan.domain
    if plan.act_type == SystemActType.ANSWER and domain:
        return _build_answer_templates(plan, domain)
    is_bookable = domain and domain.booking and plan.is_available
    required_placeholders = set(plan.required_placeholders)
    templates = []
    for template in _substitute_key(DEFAULT_TEMPLATES[plan.act_type], domain):
        is_fillable = (
            required_placeholders <= set(find_placeholders(template)) <= plan.values.keys()
        )
        if is_fillable and (is_bookable or "to book it" not in template):
            templates.append(template)
    return templates


def get_schema_template(plan: ResponsePlan, schema: Schema) -> str | None:
    """Return the first template of `schema` for the act type of `plan` that it can fill."""
    domain_templates = plan.domain.replies.get(plan.act_type, ()) if plan.domain else ()
    templates = (*domain_templates, *schema.replies.get(plan.act_type, ()))
    for template in _substitute_key(templates, plan.domain):
        if plan.values.keys() >= set(find_placeholders(template)):
            return template
    return None


def restore_case(template: str) -> str:
    """Capitalize the sentences, "I" and "ID" of `template`; the decoder writes in lower case."""
    return _CAPITAL_PATTERN.sub(lambda match: match[0].upper(), template)


def render_response(template: str, plan: ResponsePlan) -> str:
    """Fill `template` from `plan`, with articles that agree with the values, and add its suffix."""

    def adjust_article(match: re.Match[str]) -> str:
        article = match[1]
        value = plan.values[match[2]]
        if value.lower().startswith("the "):
            return ""
        if article in ("a", "an"):
            article = get_indefinite_article(value)
        return f"{article} "

    text = lexicalize(_ARTICLE_PATTERN.sub(adjust_article, template), plan.values)
    return f"{text} {plan.suffix}".strip()


def _substitute_key(templates: Iterable[str], domain: Domain | None) -> list[str]:
    """Replace `[key]` in `templates` with the placeholder of the key column of `domain`."""
    if domain is None:
        return list(templates)
    return [template.replace("[key]", f"[{domain.key}]") for template in templates]


def _build_answer_templates(plan: ResponsePlan, domain: Domain) -> list[str]:
    clauses = [
        _build_clause(slot)
        for name, slot in domain.slots.items()
        if name in plan.required_placeholders and name != domain.key
    ]
    if not clauses:
        return [f"That is [{domain.key}]."]
    sentence = f"{join_with_conjunction(clauses)}."
    named_template = f"For [{domain.key}], {sentence}"
    if domain.key in plan.required_placeholders:
        return [named_template]
    return [sentence, named_template]


def _build_clause(slot: Slot) -> str:
    """Return the clause that states the placeholder of `slot`."""
    placeholder = f"[{slot.name}]"
    if slot.type == "yesno":
        return f"it is {placeholder}" if slot.adjective else f"it has {placeholder}"
    if slot.type == "category" and slot.phrase.startswith("in "):
        return f"it is {slot.phrase.replace('{}', placeholder)}"
    is_plural = singularize(slot.label) != slot.label and " of " not in slot.label
    verb = "are" if is_plural else "is"
    return f"the {slot.label} {verb} {placeholder}"
