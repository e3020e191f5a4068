"""Extraction of the spoken text from a message's content blocks."""

from typing import Any

# OpenAI uses all three; Anthropic uses "text"; Gemini's parts have no type.
_TEXT_BLOCK_TYPES = (None, "text", "input_text", "output_text")


def split_content(content: Any) -> tuple[str, list[Any]]:
    """Return the spoken text of `content`, and its other blocks, such as tool calls."""
    if isinstance(content, str):
        return content, []
    if isinstance(content, dict) and isinstance(content.get("parts"), list):
        content = content["parts"]
    texts = []
    other_blocks = []
    for block in content if isinstance(content, list) else [content]:
        text = _get_block_text(block)
        if text is not None:
            texts.append(text)
        elif block is not None:
            other_blocks.append(block)
    return " ".join(texts), other_blocks


def _get_block_text(block: Any) -> str | None:
    if isinstance(block, str | int | float):
        return str(block)
    if not isinstance(block, dict):
        return None
    fields = {key.lower(): value for key, value in block.items()}
    if fields.get("thought"):  # Gemini's reasoning
        return None
    text = fields.get("refusal") or fields.get("transcript")
    if text is None and fields.get("type") in _TEXT_BLOCK_TYPES:
        text = fields.get("text")
    if isinstance(text, dict):  # OpenAI's thread messages
        text = text.get("value")
    return text if isinstance(text, str) else None
