"""C, C++, Lisp, Python and the programs, on an installed tree that has been moved.

The commands and projects are those of docs/install.md.
"""

import shlex
import shutil
import sys

from consumer import (
    BUILD,
    HELLO,
    LIBDIR,
    PRODUCT,
    ROOT,
    VERSION,
    Installed,
    build_project,
    run,
    sample,
)

LISP_PROGRAM = """
(require :asdf)
(let ((*compile-verbose* nil)) (asdf:load-system "cl-tensor-backend-hip"))
(format t "~%~A~%~A~%~A~%" (tenon:load-library) (tenon:library-version)
        (tenon:item (tenon:sum (tenon:tensor #(1 2 3) :dtype :int32))))
"""


class Prefix(Installed):
    def pkg_config(self, *options: str) -> list[str]:
        path = self.lib / "pkgconfig"
        return shlex.split(run("pkg-config", *options, "tenon", PKG_CONFIG_LIBDIR=path))

    def test_no_text_names_the_checkout_or_the_first_prefix(self) -> None:
        texts = [*self.lib.glob("pkgconfig/*"), *self.lib.glob("cmake/tenon/*")]
        self.assertEqual(len(texts), 3)
        for path in texts:
            for folder in [ROOT, BUILD, self.prefix.parent]:
                self.assertNotIn(f"{folder}/", path.read_text(), path)

    def test_a_staged_install_is_for_everyone_whatever_the_umask(self) -> None:
        stage = self.scratch()
        script = ROOT / "scripts/install.sh"
        run("sh", "-c", 'umask 077 && "$0"', script, DESTDIR=stage, TENON_PREFIX="/opt/tenon")
        self.assertTrue((stage / "opt/tenon/include/tenon.h").is_file())
        self.assertEqual([it for it in stage.rglob("*") if not it.stat().st_mode & 0o004], [])

    def test_every_part_has_the_same_version(self) -> None:
        self.assertEqual(self.pkg_config("--modversion"), [VERSION])
        self.assertIn(f"Tenon {VERSION},", run(self.prefix / "bin/tenon-info"))

    def test_the_manual_s_pkg_config_commands(self) -> None:
        folder = self.scratch()
        shutil.copy(HELLO, folder)
        # The shell would split what pkg-config prints at the space.
        (folder / "prefix").symlink_to(self.prefix)
        path = folder / "prefix" / LIBDIR / "pkgconfig"
        run("sh", "-ec", sample("pkg-config --cflags"), cwd=folder, PKG_CONFIG_PATH=path)
        self.assertEqual(run(folder / "hello"), PRODUCT)
        (folder / "prefix").unlink()
        self.assertEqual(run(folder / "hello-static"), PRODUCT)

    def test_pkg_config_escapes_the_space(self) -> None:
        program = self.scratch() / "hello"
        flags = self.pkg_config("--cflags", "--libs")
        run("cc", HELLO, *flags, f"-Wl,-rpath,{self.lib}", "-o", program)
        self.assertEqual(run(program), PRODUCT)

    def test_the_static_library_links_beside_another_rust_library(self) -> None:
        folder = self.scratch()
        (folder / "other.rs").write_text(
            '#[no_mangle] extern "C" fn other() -> bool {'
            "std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(0))).is_err() }"
        )
        # Link-time optimisation gives it a runtime of its own, as another release of Rust would.
        run("rustc", "--crate-type=staticlib", "-Clto", "other.rs", cwd=folder)
        (folder / "both.c").write_text(
            f'#define main hello\n#include "{HELLO}"\n#undef main\n'
            "bool other(void);\nint main(void) { return other() ? hello() : 1; }"
        )
        needs = [it for it in self.pkg_config("--static", "--libs-only-l") if it != "-ltenon"]
        archives = [self.lib / "libtenon.a", folder / "libother.a"]
        for order in [archives, archives[::-1]]:
            self.assertEqual(run(self.compile(folder / "both.c", *order, *needs)), PRODUCT)

    def test_find_package(self) -> None:
        lists = sample("find_package(tenon") + (
            "add_executable(static hello.c)\ntarget_link_libraries(static PRIVATE tenon::static)\n"
            "find_package(tenon 2 QUIET)\nif(tenon_FOUND)\nmessage(FATAL_ERROR 2)\nendif()\n"
        )
        options = f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DCMAKE_CXX_STANDARD=11"
        build = build_project(self.scratch(), lists, *options)
        self.assertEqual([run(build / "app"), run(build / "static")], [PRODUCT, PRODUCT])

    def test_find_package_in_a_project_of_c_alone(self) -> None:
        lists = sample("find_package(tenon").replace(" CXX", "").replace("main.cpp", "hello.c")
        build = build_project(self.scratch(), lists, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.assertEqual(run(build / "app"), PRODUCT)

    def test_asdf_finds_the_systems_and_they_the_library(self) -> None:
        folder = self.scratch()
        (folder / "program.lisp").write_text(LISP_PROGRAM)
        command = ["sbcl", "--non-interactive", "--load", "program.lisp"]
        # The compiled files of a passing folder should not stay in the user's cache.
        kept_here = f"{self.prefix}/:{folder}/:"
        output = run(
            *command,
            cwd=folder,
            XDG_DATA_DIRS=f"{self.prefix}/share:/usr/local/share:/usr/share",
            ASDF_OUTPUT_TRANSLATIONS=kept_here,
        )
        library, version, total = output.splitlines()[-3:]
        self.assertTrue(library.startswith(f"{self.prefix}/"), library)
        self.assertEqual((version, total), (VERSION, "6"))

    def test_the_python_package_finds_the_library(self) -> None:
        program = (
            "import tenon; print(tenon.library.path); print(tenon.sum(tenon.arange(4)).item())"
        )
        output = run(
            sys.executable, "-B", "-c", program, PYTHONPATH=self.prefix / "share/tenon/python"
        )
        library, total = output.splitlines()
        self.assertTrue(library.startswith(f"{self.lib}/"), library)
        self.assertEqual(total, "6")

    def test_programs_and_plugins_load_the_library_beside_them(self) -> None:
        self.assertEqual(
            sorted(path.name for path in self.prefix.glob("bin/*")),
            ["tenon-generate", "tenon-info"],
        )
        for path in [*self.prefix.glob("bin/*"), *self.lib.glob("lib*-tenon.*")]:
            if sys.platform == "darwin":
                self.assertIn("path @loader_path", run("otool", "-l", path))
            else:
                self.assertIn(f"libtenon.so.1 => {self.prefix}/", run("ldd", path))
