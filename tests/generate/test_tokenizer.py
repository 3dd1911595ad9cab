"""The example's tokenizer against the `tokenizers` package."""

import json
import random
import time
import unicodedata
from pathlib import Path

from support import Case, Json, run, smollm2, write_json
from tokenizer_files import (
    ALPHABET,
    add_token,
    byte_level,
    dense_file,
    sequence,
    spell,
    split,
    template,
    tokenizer_file,
)
from tokenizers import Tokenizer

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

SAMPLES = [
    "",
    " ",
    "Zoë paid 1,250.75 € at the café in Zürich, then",
    "I'm sure they'll say it's HE'S, don't you? WE'VE 'quoted' it",
    "def f(x):\r\n\tif x >= 10_000:\n        return x**2  # ²\n\n\n",
    "trailing spaces   ",
    "日本語のテキスト、句読点。１２３ 한국어 ภาษาไทย",
    "مرحبا ١٢٣ שלום हिन्दी १२३ Привет ½ Ⅷ",
    "👩‍👩‍👧 🇨🇭 e\u0301 \ufeff\u200b\ufffd\U0010ffff",
    "a\u00a0b\u2003 c\u180e d \u180e\u0085e\u2028\u3000 f\x1c \x1f",
    "".join(map(chr, range(256))),
    "<|im_start|>user\nHi<|im_end|> <|im_end|><|im_end <|endoftext|>",
]
FRAGMENTS = [
    *"aab  \n\n\r\t1123'.,-$éß日€😀²٣\0\x04\u00a0\u180e\u3000",
    *["'s", "'LL", "the", "   ", "--", "<s>", "<s>>", "</s>", "<l>", "<r>", "<|im_end|>"],
]


def texts() -> list[str]:
    rng = random.Random(2)
    mixed = ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 24))) for _ in range(1500)]
    return SAMPLES + mixed


class Tokenizing(Case):
    def write(self, file: Json) -> Path:
        return write_json(self.scratch() / "tokenizer.json", file)

    def encode(self, path: Path, inputs: list[str]) -> list[list[int]]:
        lines = "".join(text.encode().hex() + "\n" for text in inputs)
        output = self.output(run("TOKENIZE", "encode", path, stdin=lines))
        return [[int(token) for token in line.split()] for line in output.splitlines()]

    def assert_agrees(self, file: Json | Path, inputs: list[str] | None = None) -> None:
        path = file if isinstance(file, Path) else self.write(file)
        inputs = inputs or texts()
        reference = Tokenizer.from_file(str(path))
        for text, ids in zip(inputs, self.encode(path, inputs), strict=True):
            self.assertEqual(ids, list(reference.encode(text).ids), ascii(text[:200]))


class Agreement(Tokenizing):
    def test_smollm2(self) -> None:
        sources = [path.read_text("utf-8") for path in Path(__file__).parent.glob("*.py")]
        path = smollm2() / "tokenizer.json"
        known = set(json.loads(path.read_bytes())["model"]["vocab"])
        # The others are refused, where `tokenizers` drops their bytes.
        inputs = ["".join(c for c in text if set(spell(c)) <= known) for text in texts() + sources]
        self.assert_agrees(path, inputs)

    def test_gpt2_style_with_merges_as_strings(self) -> None:
        file = dense_file(continuing_subword_prefix="", end_of_word_suffix="")
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
        file["post_processor"] = byte_level()
        self.assert_agrees(file)

    def test_llama3_style(self) -> None:
        file = dense_file(ignore_merges=True)
        for word in ["the", " the", "'LL"]:
            file["model"]["vocab"].setdefault(spell(word), len(file["model"]["vocab"]))
        file["pre_tokenizer"] = sequence(split(LLAMA3_PATTERN), byte_level(use_regex=False))
        frame = template(("<s>", add_token(file, "<s>")), None)
        file["post_processor"] = {"type": "Sequence", "processors": [byte_level(), frame]}
        self.assert_agrees(file)

    def test_tokens_on_both_sides(self) -> None:
        file = dense_file()
        start, end = add_token(file, "<s>"), add_token(file, "</s>")
        file["post_processor"] = template(("<s>", start), None, ("</s>", end))
        self.assert_agrees(file)

    def test_every_class_of_character(self) -> None:
        # Later characters depend on the Unicode version of the installed PCRE2.
        old = unicodedata.ucd_3_2_0
        known = [c for c in map(chr, range(0x20000)) if old.category(c) not in ("Cn", "Cs")]
        known = [c for c in known if not ("\u3500" < c < "\ud700" or "\ue100" < c < "\uf800")]
        rows = [known[at : at + 16] for at in range(0, len(known), 16)]
        file = dense_file()
        file["pre_tokenizer"] = sequence(
            {"type": "Digits", "individual_digits": True}, byte_level()
        )
        self.assert_agrees(file, ["".join(f"a{c}. {c}{c}1\n" for c in row) for row in rows])

    def test_pre_tokenizers(self) -> None:
        last = byte_level(use_regex=False)
        digits = {"type": "Digits", "individual_digits": False}
        literal = {**split(""), "pattern": {"String": "."}}
        cases = [
            [byte_level(add_prefix_space=True)],
            [digits, byte_level(add_prefix_space=True)],
            [literal, last],
            [split(r"a*"), last],
            [split(r"\s+$"), split(r"^\S"), last],
            [{"type": "Punctuation", "behavior": "Contiguous"}, byte_level(), digits],
        ]
        behaviors = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
        for behavior in behaviors:
            cases += [[split(r"[\s1-]", behavior, invert), last] for invert in (False, True)]
        file = dense_file()
        for steps in cases:
            with self.subTest(steps):
                self.assert_agrees({**file, "pre_tokenizer": sequence(*steps)})

    def test_added_tokens(self) -> None:
        file = dense_file()
        add_token(file, "<s>")
        add_token(file, "<s>>")
        add_token(file, "<l>", lstrip=True)
        add_token(file, "<r>", rstrip=True)
        add_token(file, "a<s", normalized=True, special=False)
        add_token(file, "the", normalized=True, special=False)
        self.assert_agrees(file)

    def test_bytes_that_the_vocabulary_lacks(self) -> None:
        path = self.write(dense_file(without="\x04"))
        self.assert_refused(run("TOKENIZE", "encode", path, stdin="610462"), "0x04", "no token")
        for model in [{"unk_token": "??"}, {"unk_token": "??", "fuse_unk": True}]:
            with self.subTest(model):
                self.assert_agrees(dense_file(without="\x04b€", **model))

    def test_long_runs_take_linear_time(self) -> None:
        # Quadratic work on a megabyte would take hours.
        runs = [unit * (10**6 // len(unit)) for unit in ["a", "ab", " ", "1", "a ", "\n ", "<s"]]
        for steps in [[byte_level()], [split(LLAMA3_PATTERN), byte_level(use_regex=False)]]:
            file = {**dense_file(), "pre_tokenizer": sequence(*steps)}
            add_token(file, "<s>", lstrip=True)
            self.assert_agrees(file, [text[:5000] for text in runs])
            start = time.monotonic()
            encoded = self.encode(self.write(file), runs)
            self.assertLess(time.monotonic() - start, 60)
            spelling = list(file["model"]["vocab"])
            for text, ids in zip(runs, encoded, strict=True):
                self.assertTrue("".join(spelling[token] for token in ids) == spell(text))


class Decoding(Tokenizing):
    def pieces(self, path: Path, rows: list[list[int]]) -> list[list[str]]:
        lines = "".join(" ".join(map(str, ids)) + "\n" for ids in rows)
        output = self.output(run("TOKENIZE", "decode", path, stdin=lines))
        # Decoding each piece strictly proves that it holds whole characters.
        return [[bytes.fromhex(p).decode() for p in line.split()] for line in output.splitlines()]

    def test_round_trip(self) -> None:
        file = dense_file()
        add_token(file, "日本語のテキスト")
        add_token(file, "<s>")
        path = self.write(file)
        decoded = self.pieces(path, self.encode(path, texts()))
        self.assertEqual(["".join(pieces) for pieces in decoded], texts())

    def test_broken_characters_become_replacements(self) -> None:
        rng = random.Random(3)
        edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5\xff"
        rows = [rng.choices(edges, k=rng.randint(1, 8)) for _ in range(5000)]
        decoded = self.pieces(self.write(tokenizer_file(ALPHABET, [])), rows)
        for row, pieces in zip(rows, decoded, strict=True):
            self.assertEqual("".join(pieces), bytes(row).decode(errors="replace"))

    def test_an_unassigned_id_prints_nothing(self) -> None:
        path = self.write(tokenizer_file(ALPHABET, []))
        self.assertEqual(self.pieces(path, [[97, 999, 98]]), [["a", "b"]])


class Refusals(Tokenizing):
    def test_invalid_utf8(self) -> None:
        path = self.write(tokenizer_file(ALPHABET, []))
        for tail in [b"\xe9 ", b"\xe2\x82", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]:
            result = run("TOKENIZE", "encode", path, stdin=(b"caf" + tail).hex())
            self.assert_refused(result, "not valid UTF-8 at byte 3")

    def test_files_that_cannot_be_followed(self) -> None:
        base = tokenizer_file(ALPHABET, [])
        single_word = {"id": 256, "content": "<w>", "single_word": True}
        changes = [
            ("NFC", {"normalizer": {"type": "NFC"}}),
            ("Metaspace", {"pre_tokenizer": {"type": "Metaspace"}}),
            ("ByteLevel", {"pre_tokenizer": None}),
            ("(oops", {"pre_tokenizer": sequence(split("(oops"), byte_level())}),
            ("Sideways", {"pre_tokenizer": sequence(split("a", "Sideways"), byte_level())}),
            ("BertProcessing", {"post_processor": {"type": "BertProcessing"}}),
            ("WordPiece", {"decoder": {"type": "WordPiece"}}),
            ("single_word", {"added_tokens": [single_word]}),
            ("one id in", {"added_tokens": [{"id": 256, "content": "a"}]}),
            ("vocab", {"model": None}),
        ]
        for word, change in [
            ("Unigram", {"type": "Unigram"}),
            ("SentencePiece", {"byte_fallback": True}),
            ("dropout", {"dropout": 0.1}),
            ("end_of_word_suffix", {"end_of_word_suffix": "</w>"}),
            ('"ab" is not in the vocabulary', {"merges": ["a b"]}),
            ("not a pair", {"merges": ["ab"]}),
            ("<unk>", {"unk_token": "<unk>"}),
            ("-1 is not a token id", {"vocab": {"a": -1}}),
        ]:
            changes.append((word, {"model": {**base["model"], **change}}))
        for word, change in changes:
            with self.subTest(word):
                result = run("TOKENIZE", "encode", self.write({**base, **change}))
                self.assert_refused(result, "tokenizer.json", word)

    def test_damaged_files(self) -> None:
        text = json.dumps(tokenizer_file(ALPHABET, []))
        path = self.scratch() / "tokenizer.json"
        for word, content in [
            ("not valid JSON", text[:-9].encode()),
            ("not valid JSON", b""),
            ("not a JSON object", b"[" * 100_000 + b"]" * 100_000),
            ("UTF-16", text.encode("utf-16")),
            ("git lfs pull", b"version https://git-lfs.github.com/spec/v1\n"),
        ]:
            path.write_bytes(content)
            self.assert_refused(run("TOKENIZE", "encode", path), "tokenizer.json", word)
