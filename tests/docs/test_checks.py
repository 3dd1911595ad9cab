"""Plants faults in pages, to show that the check of the samples finds each."""

import tempfile
import unittest
from pathlib import Path

from samples import faults_of


def block(language, code, mark=""):
    return f"{f'<!-- {mark} -->' if mark else ''}\n```{language}\n{code}\n```\n"


class PlantedFaults(unittest.TestCase):
    def faults(self, text):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            (folder / "planted.md").write_text(text)
            return faults_of([folder / "planted.md"], folder / "scratch")

    def test_a_block_that_can_not_be_run(self):
        for text, words in [
            (block("rust", "main()"), "can't run 'rust'"),
            (block("", "ls"), "can't run ''"),
            ("Type this:\n\n    ls\n", "planted.md:3: a block needs a closed fence"),
            ("```sh\nls\n", "a block needs a closed fence"),
            (block("c", "", "not run: it is hard"), "only a shell sample"),
            (block("cmake", "project(a)"), "needs a file's name"),
        ]:
            with self.subTest(text):
                self.assertIn(words, "".join(self.faults(text)))

    def test_a_sample_that_is_wrong(self):
        planted = [
            (block("c", "tenon_absent();"), "tenon_absent"),
            (block("c", "tenon_tensor_free(7);"), "not a tensor handle"),
            (block("c", 'puts("one"); // => two'), "but it gives\none"),
            (block("cpp", 'tenon::Backend("abacus").name();'), "abacus"),
            (block("python", "print(1)") + block("text", "2"), "but it gives\n1"),
            (block("lisp", "(+ 1 1) ; => 2\n(+ 1 2) ; => 4"), "but it gives\n3"),
            (block("lisp", "(tenon:zeros -1)"), "no size may be negative"),
            (block("sh", "false\ntrue"), "exit status 1"),
            (block("sh", "make absent"), "absent"),
            (block("sh", "scripts/absent.sh", "not run: it is slow"), "no scripts/absent.sh"),
            (block("sh", "true --absent", "tested by: Makefile"), "neither reads"),
            (block("cmake", "project(a)", "file: CMakeLists.txt"), "no later shell sample"),
        ]
        right = block("sh", "echo one two three") + block("text", "one ... three")
        faults = self.faults("".join(text for text, _ in planted) + right)
        self.assertEqual(len(faults), len(planted), faults)
        for fault, (_, words) in zip(faults, planted, strict=True):
            self.assertIn(words, fault)
