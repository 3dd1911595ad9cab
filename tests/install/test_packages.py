"""The tarball and the .deb of `make dist`, unpacked."""

from pathlib import Path

from consumer import BUILD, VERSION, Case, run
from tiny_llama import TinyLlama


class Packages(Case):
    made: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.made = cls.scratch()
        # With makefiles, CPack would first run the build, under the other tests' feet.
        as_it_is = "-D", "CPACK_CMAKE_GENERATOR=Ninja"
        run("cpack", "--config", BUILD / "CPackConfig.cmake", *as_it_is, "-B", cls.made)

    def assert_whole(self, prefix: Path) -> None:
        for name in ["libtenon.a", "tenon.h", "tenon.hpp", "tenon.pc", "tenon.asd", "LICENSE-MIT"]:
            self.assertEqual(len(list(prefix.rglob(name))), 1, name)
        self.assertEqual([*prefix.rglob("libtenon-mlx.*"), *prefix.rglob("libggml*")], [])
        model = TinyLlama()
        flags = "--model", model.save(self.scratch()), "--prompt=Hello", "--tokens=12"
        expected = model.greedy(b"Hello", 12).decode(errors="replace")
        self.assertEqual(run(prefix / "bin/tenon-generate", *flags), expected)

    def test_the_tarball(self) -> None:
        (tarball,) = self.made.glob(f"tenon-{VERSION}-*.tar.gz")
        folder = self.scratch() / "un packed"
        folder.mkdir()
        run("tar", "-xf", tarball, "-C", folder)
        (prefix,) = folder.iterdir()
        self.assert_whole(prefix)

    def test_the_deb(self) -> None:
        if not Path("/etc/debian_version").exists():
            self.skipTest("a .deb is made only on Debian and its kin")
        (deb,) = self.made.glob(f"tenon_{VERSION}_*.deb")
        self.assertRegex(run("dpkg-deb", "--field", deb, "Depends"), "libc6 .*libpcre2-8-0")
        folder = self.scratch()
        run("dpkg-deb", "--raw-extract", deb, folder / "root")
        self.assertEqual((folder / "root/DEBIAN/shlibs").read_text().split()[:2], ["libtenon", "1"])
        self.assert_whole(folder / "root/usr")
