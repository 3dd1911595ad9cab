"""What a user who is not root is told when packages are missing, and by `make install`.

The scripts see only a folder of commands, in which id, sudo and apt-get are test doubles.
"""

import os
import pty
import shutil
import subprocess

from consumer import ROOT, Case

# The real ones that the scripts need. There is no sbcl among them.
TOOLS = ["bash", "dirname", "getconf", "grep", "mkdir", "touch"]
INSTALL = "apt-get install -qy --no-install-recommends sbcl"
# It wants a password, which it can ask for only on a terminal.
ASKING_SUDO = '[[ $1 != -n && -t 0 ]] && read -rp "password: " word && [[ $word == open ]] && "$@"'


class NotRoot(Case):
    def setUp(self) -> None:
        self.commands = self.scratch()
        self.log = self.commands / "log"
        self.log.touch()
        for name in TOOLS:
            (self.commands / name).symlink_to(str(shutil.which(name)))
        self.double("id", "echo 1000")
        self.double("cargo", "")
        for name in ["apt-get", "cmake"]:
            self.double(name, f'echo {name} "$@" >>"{self.log}"')

    def double(self, name: str, body: str) -> None:
        (self.commands / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (self.commands / name).chmod(0o755)

    def attempt(self, *command: str, typed: bytes = b"", **settings: str) -> tuple[int, str]:
        """The status, and what the user is told. Only a user who types has a terminal."""
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        os.write(keyboard, typed)
        result = subprocess.run(
            command or ["scripts/setup.sh", "sbcl"],
            cwd=ROOT,
            env={"PATH": str(self.commands), "HOME": str(self.commands)} | settings,
            stdin=terminal if typed else subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return result.returncode, result.stderr

    def assert_instructed(self, status: int, told: str) -> None:
        self.assertEqual((status, self.log.read_text()), (1, ""), told)
        self.assertRegex(told, f"Run this as root, then try again: .*{INSTALL}\n")

    def assert_installed(self, status: int, told: str) -> None:
        self.assertEqual(status, 0, told)
        self.assertRegex(told, f"so this runs through sudo: .*{INSTALL}\n")
        self.assertIn(INSTALL, self.log.read_text())

    def test_without_sudo(self) -> None:
        self.assert_instructed(*self.attempt(typed=b"\n"))

    def test_sudo_asks_for_the_password_after_the_reason_is_given(self) -> None:
        self.double("sudo", ASKING_SUDO)
        status, told = self.attempt(typed=b"open\n")
        self.assert_installed(status, told)
        self.assertLess(told.index("That needs root"), told.index("password: "))

    def test_a_wrong_password(self) -> None:
        self.double("sudo", ASKING_SUDO)
        self.assert_instructed(*self.attempt(typed=b"wrong\n"))

    def test_with_no_terminal_nothing_waits_for_a_password(self) -> None:
        self.double("sudo", ASKING_SUDO)
        status, told = self.attempt()
        self.assert_instructed(status, told)
        self.assertIn("sudo can't be used here", told)

    def test_sudo_that_needs_no_password(self) -> None:
        self.double("sudo", '[[ $1 == -n ]] || "$@"')
        self.assert_installed(*self.attempt())

    def test_installing_into_a_folder_of_one_s_own(self) -> None:
        status, told = self.attempt("scripts/install.sh", TENON_PREFIX="~/my $tenon")
        self.assertEqual(status, 0, told)
        self.assertIn(f"--prefix {self.commands}/my $tenon\n", self.log.read_text())

    def test_installing_into_a_folder_that_is_not(self) -> None:
        # Not even root can make a folder inside a file.
        status, told = self.attempt("scripts/install.sh", TENON_PREFIX=f"{self.log}/tenon")
        self.assertEqual((status, self.log.read_text()), (1, ""), told)
        self.assertRegex(told, r"make install PREFIX=~/.local.* as root: .*cmake --install")
