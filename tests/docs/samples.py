"""Runs every code sample in the pages that the arguments name, or in the whole manual."""

import os
import sys
import tempfile
from pathlib import Path

import runners
from pages import Fault, manual, samples_of


def check(sample, folder, samples):
    """Says what was done with the sample."""
    if "tested by" in sample.marks:
        runners.check_tested_elsewhere(sample)
        return f"left to {sample.marks['tested by']}"
    if "not run" in sample.marks:
        runners.check_unrun_shell(sample, folder)
        return f"not run, because {sample.marks['not run']}"
    if lacks_model(sample):
        if os.environ.get("CI"):
            raise Fault(f"{sample}: TENON_TEST_MODEL is not set, and CI may not skip")
        return "skipped, because TENON_TEST_MODEL is not set"
    if name := sample.marks.get("file"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # The name may be that of a link into the checkout, as CMakeLists.txt is.
        if not (folder / name).parent.resolve().is_relative_to(folder):
            raise Fault(f"{sample}: {name} is not in the page's own folder")
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(sample.code)
    if sample.language == "cmake":
        later = [it for it in samples if it.page == sample.page and it.line > sample.line]
        if not any(it.language == "sh" and "cmake " in it.code and is_run(it) for it in later):
            raise Fault(f"{sample}: no later shell sample runs CMake on it")
        return f"saved as {name}"
    run = {"lisp": runners.check_lisp, "python": runners.run_python, "sh": runners.run_shell}
    run.get(sample.language, runners.run_c_or_cpp)(sample, folder)
    return "ok"


def lacks_model(sample):
    return "fetch-model.sh" in sample.code and not runners.MODEL


def is_run(sample):
    return not (sample.marks.keys() & {"tested by", "not run"} or lacks_model(sample))


def faults_of(pages, scratch):
    faults, samples = [], []

    def attempt(action, *arguments):
        try:
            return action(*arguments)
        except Fault as fault:
            faults.append(str(fault))

    for page in pages:
        samples += attempt(samples_of, page) or []
        runners.make_folder(scratch / page.name)
    runners.make_cache(scratch)
    lisp, cpp = (
        [it for it in samples if it.language == language and is_run(it)]
        for language in ["lisp", "cpp"]
    )
    if fragments := [sample for sample in cpp if not runners.is_program(sample)]:
        attempt(runners.compile_cpp_fragments, fragments, scratch)
    if lisp:
        attempt(runners.evaluate_lisp, lisp, scratch)
    if not faults:
        for sample in samples:
            outcome = attempt(check, sample, scratch / sample.page.name, samples)
            print(f"{sample}: {outcome or 'FAILED'}")
    return faults


def main():
    with tempfile.TemporaryDirectory() as scratch:
        pages = [Path(name).resolve() for name in sys.argv[1:]] or manual()
        faults = faults_of(pages, Path(scratch).resolve())
    sys.exit("\n\n".join(faults) or None)


if __name__ == "__main__":
    main()
