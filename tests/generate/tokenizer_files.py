"""Made-up tokenizer.json contents."""

import random
from typing import Any

from support import Json


def _alphabet() -> list[str]:
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return [chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in range(256)]


ALPHABET = _alphabet()


def spell(text: str) -> str:
    return "".join(ALPHABET[byte] for byte in text.encode())


def byte_level(add_prefix_space: bool = False, use_regex: bool = True) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": True,
        "use_regex": use_regex,
    }


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def sequence(*steps: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(steps)}


def add_token(file: Json, content: str, **flags: bool) -> int:
    token = len(file["model"]["vocab"]) + len(file["added_tokens"])
    defaults = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    file["added_tokens"].append(
        {"id": token, "content": content, "special": True, **defaults, **flags}
    )
    return token


def template(*items: tuple[str, int] | None) -> Json:
    """A post-processor. None stands for the text."""
    single = [
        {"SpecialToken": {"id": item[0], "type_id": 0}}
        if item
        else {"Sequence": {"id": "A", "type_id": 0}}
        for item in items
    ]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            name: {"id": name, "ids": [token], "tokens": [name]}
            for name, token in filter(None, items)
        },
    }


def tokenizer_file(tokens: list[str], merges: list[Any], **model: Any) -> Json:
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": byte_level(),
        "post_processor": None,
        "decoder": byte_level(),
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": merges,
            **model,
        },
    }


def dense_file(without: str = "", **model: Any) -> Json:
    """Any two bytes merge, in a random order, so a word's edge in the wrong place changes ids."""
    letters = [letter for letter in ALPHABET if letter not in spell(without)]
    rng = random.Random(1)
    merges = [[left, right] for left in letters for right in letters]
    rng.shuffle(merges)
    common = [letter for letter in spell("ab 1\n'") if letter in letters]
    pairs = [left + right for left in common for right in common]
    merges += rng.sample([[left, right] for left in pairs for right in pairs + common], k=500)
    return tokenizer_file(letters + [left + right for left, right in merges], merges, **model)
