"""The check can fail, and passes additions: shown on edited copies of the 1.0 header."""

import re
import unittest

from baseline import HERE, breaks, parse, recorded
from c_interface import c_facts

HEADER = (HERE / "1.0/tenon.h").read_text()
LAST_OPTION = "uint64_t causal;"

# What is replaced, by what, and the fact that must then be reported.
BREAKS = [
    (r"tenon_status tenon_synchronize\(.*\n", "", "function tenon_synchronize is gone"),
    (r"(tenon_softmax\(tenon_tensor x,) int64_t", r"\1 int32_t", "function tenon_softmax was"),
    (
        r"(tenon_tensor_free\(tenon_tensor tensor)",
        r"\1, bool now",
        "function tenon_tensor_free was",
    ),
    (r"(double) start,(\s+double) stop", r"\1 stop,\2 start", "parameters tenon_arange was"),
    (r"uint32_t tenon_abi_version", "uint64_t tenon_abi_version", "function tenon_abi_version was"),
    (r"TENON_F32 = 12", "TENON_F32 = 99", "constant TENON_F32 was `12`, and is now `99`"),
    (r"TENON_OP_ERF = 10,", "", "constant TENON_OP_ERF is gone"),
    (r"define TENON_MAX_RANK 8", "define TENON_MAX_RANK 9", "constant TENON_MAX_RANK was"),
    (r"(define TENON_ABI_VERSION) \d+", r"\1 0", "constant TENON_ABI_VERSION was"),
    (r"typedef int32_t tenon_op;", "typedef uint32_t tenon_op;", "type tenon_op was"),
    (r"(callback\)\()void \*context", r"\1void", "type tenon_release_callback was"),
    (LAST_OPTION, f"uint64_t window; {LAST_OPTION}", "field tenon_attention_options.causal was"),
    (LAST_OPTION, "double causal;", "field tenon_attention_options.causal was"),
    (LAST_OPTION, "", "struct tenon_attention_options was `at least 32`"),
    (LAST_OPTION, f"{LAST_OPTION} int32_t window;", "padding tenon_attention_options is 4 bytes"),
]

ADDITIONS = [
    (r"tenon_status tenon_synchronize", r"int tenon_x(void); \g<0>", "function tenon_x"),
    (r"double start,", "double first,", "parameters tenon_arange"),
    (r"TENON_F32 = 12,", r"\g<0> TENON_F8 = 99,", "constant TENON_F8"),
    (r"#define TENON_OK 0", "\\g<0>\n#define TENON_FLAG 16", "constant TENON_FLAG"),
    (r"(define TENON_ABI_VERSION) \d+", r"\1 999", "constant TENON_ABI_VERSION"),
    (LAST_OPTION, f"{LAST_OPTION} uint64_t window;", "field tenon_attention_options.window"),
    (r"int32_t reserved;(\s*\} tenon_capability)", r"int32_t x;\1", "field tenon_capability.x"),
]

# A lambda list, a later one, and whether that takes every call of the first.
LAMBDA_LISTS = [
    ("(x &key axis=-1)", "(x &key into axis=-1)", True),
    ("(x)", "(x &optional y)", True),
    ("(x &optional y)", "(x &optional y z)", True),
    ("()", "(&key y)", True),
    ("((x y) &body body)", "((x y &key z) &body body)", True),
    ("(x)", "(x y)", False),
    ("(x y)", "(x)", False),
    ("(x y)", "(y x)", False),
    ("(x &key axis into)", "(x &key axis)", False),
    ("(x &key axis=-1)", "(x &key axis=0)", False),
    ("(x &key axis)", "(x &optional y &key axis)", False),
    ("(x &rest more)", "(x &rest more &key y)", False),
    ("((x y) &body body)", "((x y z) &body body)", False),
]


class Check(unittest.TestCase):
    first = c_facts(HEADER)

    def edited(self, pattern: str, replacement: str) -> dict[str, str]:
        text, count = re.subn(pattern, replacement, HEADER, count=1)
        self.assertEqual(count, 1)
        return c_facts(text)

    def test_the_baseline_still_has_all_of_the_first_release(self) -> None:
        first = parse((HERE / "1.0/baseline.txt").read_text().splitlines())
        self.assertEqual(breaks(self.first | first, recorded()), [])

    def test_no_name_in_the_header_is_missed(self) -> None:
        code = re.sub(r"/\*.*?\*/", "", HEADER, flags=re.S)
        names = set(re.findall(r"\btenon_\w+", code, re.I)) - {"TENON_H"}
        self.assertEqual(names - {key.split()[1] for key in self.first}, set())

    def test_changes_and_removals_fail(self) -> None:
        for pattern, replacement, report in BREAKS:
            with self.subTest(report):
                found = breaks(self.first, self.edited(pattern, replacement))
                self.assertIn(report, "\n".join(found))

    def test_additions_pass_and_are_seen(self) -> None:
        for pattern, replacement, key in ADDITIONS:
            with self.subTest(key):
                now = self.edited(pattern, replacement)
                self.assertEqual(breaks(self.first, now), [])
                self.assertNotEqual(now[key], self.first.get(key))

    def test_lambda_lists(self) -> None:
        for old, new, fits in LAMBDA_LISTS:
            with self.subTest(old=old, new=new):
                found = breaks({"lisp-function p:f": old}, {"lisp-function p:f": new})
                self.assertEqual(found == [], fits)

    def test_lisp_exports(self) -> None:
        baseline, generic = recorded(), "lisp-function cl-tensor-protocol:to-array"
        self.assertEqual(breaks(baseline, baseline | {"lisp-symbol tenon:new": "exported"}), [])
        self.assertEqual(len(breaks(baseline, baseline | {generic: "(tensor &key new)"})), 1)
        for key in [generic, "lisp-macro tenon:with-scope", "lisp-variable tenon:*backend*"]:
            rest = {name: value for name, value in baseline.items() if name != key}
            self.assertEqual(breaks(baseline, rest), [f"{key} is gone"])
