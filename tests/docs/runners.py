"""Runs samples, with a function for each language. Each raises Fault if the page is wrong."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from pages import ROOT, Fault

LIBRARY = Path(os.environ["TENON_LIBRARY"])
BUILD = Path(os.environ["TENON_TEST_BUILD"])
MODEL = os.environ.get("TENON_TEST_MODEL")

C_HEADERS = ["tenon.h", "stdio.h", "stdlib.h", "string.h"]
CPP_HEADERS = ["tenon.hpp", "cstdio", "iostream", "string", "vector"]
COMPILERS = {
    "c": [os.environ.get("CC", "cc"), "-std=c99", "-xc"],
    "cpp": [os.environ.get("CXX", "c++"), "-std=c++17", "-xc++"],
}
# The targets are what builds and runs this very test.
DRY_MAKE = f'make() {{ command make -n -C {shlex.quote(str(ROOT))} "$@" >/dev/null; }}\n'


def make_folder(folder):
    """A page's own folder, which looks like a built checkout."""
    (folder / "target").mkdir(parents=True)
    (folder / "target/release").symlink_to(LIBRARY.parent)
    (folder / "build").symlink_to(BUILD)
    for entry in ROOT.iterdir():
        if entry.name not in ["build", "target", ".git"]:
            (folder / entry.name).symlink_to(entry)


def make_cache(scratch):
    """scripts/fetch-model.sh finds the model here, and may download nothing."""
    (scratch / "cache/models").mkdir(parents=True)
    if MODEL:
        (scratch / "cache/models/SmolLM2-135M-Instruct").symlink_to(MODEL)
    os.environ.update(TENON_CACHE_DIR=str(scratch / "cache"), HF_HUB_OFFLINE="1")


def execute(place, command, folder, text="", **settings):
    """The command's standard output."""
    result = subprocess.run(
        command, cwd=folder, env=os.environ | settings, input=text, capture_output=True, text=True
    )
    if result.returncode != 0:
        raise Fault(f"{place}: exit status {result.returncode}\n{result.stdout}{result.stderr}")
    return result.stdout


def compare(sample, shown, actual):
    """Runs of white space are all alike, and `...` stands for anything."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    if not re.fullmatch(pattern, " ".join(actual.split())):
        raise Fault(f"{sample}: the page shows\n{shown}\nbut it gives\n{actual}")


def check_output(sample, output):
    noted = re.findall(r"(?://|#) => (.*)", sample.code)
    if noted:
        compare(sample, "\n".join(noted), output)
    if sample.output is not None:
        compare(sample, sample.output, output)


def is_program(sample):
    return "int main(" in sample.code


def located(sample):
    return f'#line {sample.line} "{sample.page}"\n{sample.code}'


def compile_program(place, language, source, program):
    flags = ["-O0", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wno-unused-variable"]
    flags += [f"-I{ROOT}/include", f"-I{ROOT}/bindings/cpp/include"]
    linking = [f"-L{LIBRARY.parent}", "-ltenon", f"-Wl,-rpath,{LIBRARY.parent}"]
    command = [*COMPILERS[language], *flags, "-", "-o", program, *linking]
    execute(place, command, program.parent, source)
    return program


def includes(headers):
    return "".join(f"#include <{header}>\n" for header in headers)


def compile_cpp_fragments(samples, scratch):
    """One program for them all, since the headers take most of the time. Its argument picks one."""
    source = includes(CPP_HEADERS) + "int main(int, char **argv) {\n"
    for sample in samples:
        source += f'if (argv[1] == std::string("{sample}")) {{\n{located(sample)}return 0; }}\n'
    compile_program("the C++ samples", "cpp", source + "return 1; }\n", scratch / "fragments")


def run_c_or_cpp(sample, folder):
    if is_program(sample):
        command = [compile_program(sample, sample.language, located(sample), folder / "sample")]
    elif sample.language == "cpp":
        command = [folder.parent / "fragments", str(sample)]
    else:
        # A fragment may leave out its checks of the status, but no call in it may fail unseen.
        unseen = "0" if "tenon_last_error" in sample.code else "*tenon_last_error() != 0"
        end = f"fputs(tenon_last_error(), stderr); return {unseen}; }}\n"
        source = f"{includes(C_HEADERS)}int main(void) {{\n{located(sample)}{end}"
        command = [compile_program(sample, "c", source, folder / "sample")]
    check_output(sample, execute(sample, command, folder))


def run_python(sample, folder):
    command, path = [sys.executable, "-B", "-"], str(ROOT / "bindings/python")
    check_output(sample, execute(sample, command, folder, sample.code, PYTHONPATH=path))


def run_shell(sample, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-e", "-o", "pipefail", "-c", DRY_MAKE + sample.code]
    check_output(sample, execute(sample, command, folder, PATH=path, HOME=str(folder)))


def check_unrun_shell(sample, folder):
    execute(sample, ["bash", "-n"], folder, sample.code)
    makes = re.findall(r"^make [\w-]+", sample.code, re.M)
    execute(sample, ["bash", "-e"], folder, DRY_MAKE + "\n".join(makes))
    for top, rest in re.findall(r"(?<![\w/-])([\w-]+)/([\w/-]+\.(?:sh|py))\b", sample.code):
        if top != "build" and (ROOT / top).is_dir() and not (ROOT / top / rest).exists():
            raise Fault(f"{sample}: there is no {top}/{rest}")


def check_tested_elsewhere(sample):
    test = ROOT / sample.marks["tested by"]
    text = test.read_text() if test.is_file() else ""
    lines = [re.sub(r" +#.*| *\\$", "", line).strip() for line in sample.code.splitlines()]
    if sample.page.name not in text and not all(line in text for line in lines):
        raise Fault(f"{sample}: {test} neither reads {sample.page.name} nor has the sample's lines")


def evaluate_lisp(samples, scratch):
    """One Lisp for them all. What each gave is left in files, for `check_lisp`."""
    jobs = []
    for sample in samples:
        jobs.append(scratch / sample.page.name / f"{sample.line}.lisp")
        jobs[-1].write_text(sample.code)
    command = [ROOT / "bindings/lisp/scripts/lisp.sh", "sbcl", ROOT / "tests/docs/samples.lisp"]
    execute("the Lisp samples", command, scratch, "".join(f"{job}\n" for job in jobs))


def check_lisp(sample, folder):
    *forms, output, error = (folder / f"{sample.line}.result").read_text().split("\0")
    if error:
        raise Fault(f"{sample}: {error}")
    values = dict(zip(map(int, forms[::2]), forms[1::2], strict=True))
    # A value may go on in the comments below it.
    for note in re.finditer(r"; => (.*(?:\n *;+  .*)*)", sample.code):
        value = values[max(end for end in values if end <= note.start())]
        compare(sample, re.sub(r"\n *;+", "\n", note[1]), value)
    if sample.output is not None:
        compare(sample, sample.output, output)
