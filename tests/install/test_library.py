"""What the installed libraries weigh, export and need. tests/c/loading.c counts threads."""

import re
from pathlib import Path

from consumer import HELLO, VERSION, Installed, run

GPU_LIBRARY = r"lib(cuda|nvrtc|cublas|amdhip|hiprtc|hipblas|mlx|tenon-mlx)"


class Library(Installed):
    def linked(self, source: Path) -> Path:
        return self.compile(source, "-L", self.lib, "-ltenon", f"-Wl,-rpath,{self.lib}")

    def test_the_links_lead_to_the_soname(self) -> None:
        self.assertEqual((self.lib / "libtenon.so").readlink(), Path("libtenon.so.1"))
        self.assertEqual((self.lib / "libtenon.so.1").readlink(), Path(f"libtenon.so.{VERSION}"))
        self.assertRegex(run("objdump", "-p", self.lib / "libtenon.so"), r"SONAME +libtenon.so.1\n")

    def test_it_is_at_most_10_mb(self) -> None:
        self.assertNotIn(".symtab", run("readelf", "-S", self.lib / "libtenon.so"))
        self.assertLessEqual((self.lib / "libtenon.so").stat().st_size, 10_000_000)

    def test_both_libraries_export_the_same_functions_and_only_ours(self) -> None:
        def exports(*arguments: str | Path) -> set[str]:
            table = run("nm", "--defined-only", "--extern-only", *arguments)
            return set(re.findall(r"^\w+ \w (.*)", table, re.M))

        shared = exports("--dynamic", self.lib / "libtenon.so")
        self.assertIn("tenon_matmul", shared)
        self.assertEqual({name for name in shared if not name.startswith("tenon_")}, set())
        self.assertEqual(exports(self.lib / "libtenon.a"), shared)

    def test_it_needs_only_the_c_runtime(self) -> None:
        needed = re.findall(r"NEEDED +(.*)", run("objdump", "-p", self.lib / "libtenon.so"))
        self.assertIn("libc.so.6", needed)
        # Before glibc 2.34, libdl and libpthread were not yet inside libc.
        ours = r"(lib(c|m|dl|pthread|rt|util)|ld-linux.*)\.so"
        self.assertEqual([name for name in needed if not re.match(ours, name)], [])

    def test_a_panic_unwinds_without_libgcc_s(self) -> None:
        source = Path(__file__).with_name("panic.c")
        static = self.compile(source, self.lib / "libtenon.a", "-lpthread", "-ldl", "-lm")
        for program in [self.linked(source), static]:
            self.assertEqual(run(program), "internal, and then ok\n")

    def test_work_on_the_cpu_looks_for_no_gpu_library(self) -> None:
        def sought_by(program: Path) -> str:
            folder = self.scratch()
            run(program, LD_DEBUG="files", LD_DEBUG_OUTPUT=folder / "log")
            return "".join(path.read_text() for path in folder.iterdir())

        self.assertNotRegex(sought_by(self.linked(HELLO)), GPU_LIBRARY)
        # The log does show a library that is sought and is not there.
        self.assertRegex(sought_by(self.prefix / "bin/tenon-info"), GPU_LIBRARY)
