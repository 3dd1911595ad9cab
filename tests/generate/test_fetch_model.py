"""scripts/fetch-model.sh against a stand-in hub on the loopback address."""

import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from support import Case, smollm2

SCRIPT = Path(__file__).parents[2] / "scripts" / "fetch-model.sh"
SMALL_FILES = ["config.json", "generation_config.json", "tokenizer.json"]


class Fetching(Case):
    def setUp(self) -> None:
        source = smollm2()
        self.requests: list[str] = []
        # For model.safetensors: what goes wrong with each request in turn, and where each starts.
        self.faults: list[str] = []
        self.starts: list[int] = []
        test = self

        class Hub(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                revision, name = self.path.split("/")[-2:]
                test.requests.append(name)
                start = int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1])
                fault = "" if re.fullmatch("[0-9a-f]{40}", revision) else "404"
                if name == "model.safetensors":
                    test.starts.append(start)
                    fault = test.faults.pop(0) if test.faults else fault
                if fault.isdigit():
                    self.send_error(int(fault))
                    return
                start = 0 if fault == "no ranges" else start
                size = (source / name).stat().st_size
                self.send_response(206 if start else 200)
                if start:
                    self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
                if fault != "cut, with no length":
                    self.send_header("Content-Length", str(size - start))
                self.end_headers()
                with (source / name).open("rb") as file:
                    file.seek(start)
                    self.wfile.write(file.read(1000 if fault else -1))

            def log_message(self, *_: object) -> None:
                pass

        self.hub = HTTPServer(("127.0.0.1", 0), Hub)
        threading.Thread(target=self.hub.serve_forever).start()
        self.addCleanup(self.hub.server_close)
        self.addCleanup(self.hub.shutdown)
        self.cache = self.scratch()

    def fetch(self, offline: str = "0") -> subprocess.CompletedProcess[bytes]:
        settings = {
            "TENON_CACHE_DIR": str(self.cache),
            "HF_ENDPOINT": f"http://127.0.0.1:{self.hub.server_port}",
            "HF_HUB_OFFLINE": offline,
            "no_proxy": "127.0.0.1",
        }
        return subprocess.run([SCRIPT], env=os.environ | settings, capture_output=True, timeout=120)

    def cached(self) -> list[str]:
        return sorted(path.name for path in self.cache.rglob("*") if path.is_file())

    def test_it_retries_and_resumes_and_never_repeats_a_whole_download(self) -> None:
        self.faults = ["cut", "503", "cut"]
        for offline in ["0", "0", "1"]:
            folder = Path(self.output(self.fetch(offline)).strip())
            self.assertTrue((folder / "model.safetensors").is_file())
        self.assertEqual(self.starts, [0, 1000, 1000, 2000])
        self.assertEqual(self.cached(), sorted([*SMALL_FILES, "model.safetensors"]))
        self.assertEqual(self.requests, SMALL_FILES + ["model.safetensors"] * 4)

    def test_a_later_run_resumes_or_else_starts_again(self) -> None:
        self.faults = ["cut", "404"]
        self.assert_refused(self.fetch(), "could not download", "model.safetensors")
        self.assertEqual(self.cached(), sorted([*SMALL_FILES, "model.safetensors.part"]))
        self.faults = ["no ranges"]
        self.output(self.fetch())
        self.assertEqual(self.starts, [0, 1000, 1000, 0])

    def test_a_damaged_download_is_never_kept(self) -> None:
        self.faults = ["cut, with no length"] * 5
        self.assert_refused(self.fetch(), "checksum", "model.safetensors")
        self.assertEqual((self.cached(), self.starts), (SMALL_FILES, [0] * 5))

    def test_offline_asks_for_nothing(self) -> None:
        self.assert_refused(self.fetch(offline="1"), "HF_HUB_OFFLINE")
        self.assertEqual((self.requests, self.cached()), ([], []))
