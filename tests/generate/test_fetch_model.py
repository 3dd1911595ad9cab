"""scripts/fetch-model.sh against a stand-in hub on the loopback address."""

import os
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
        self.fault = ""
        test = self

        class Hub(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                name = self.path.rpartition("/")[2]
                test.requests.append(name)
                fault = test.fault if name == "model.safetensors" else ""
                body = (source / name).read_bytes()
                self.send_response(503 if fault == "unavailable" else 200)
                if fault != "cut, with no length":
                    self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body[:1000] if fault else body)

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

    def test_a_failed_download_is_never_kept_and_a_whole_one_is_never_repeated(self) -> None:
        for self.fault, word in [
            ("unavailable", "could not download"),
            ("cut", "could not download"),
            ("cut, with no length", "checksum"),
        ]:
            self.assert_refused(self.fetch(), word, "model.safetensors")
            self.assertEqual(self.cached(), SMALL_FILES)

        self.fault = ""
        for offline in ["0", "0", "1"]:
            folder = Path(self.output(self.fetch(offline)).strip())
            self.assertTrue((folder / "model.safetensors").is_file())
        self.assertEqual(self.requests, SMALL_FILES + ["model.safetensors"] * 4)

    def test_offline_asks_for_nothing(self) -> None:
        self.assert_refused(self.fetch(offline="1"), "HF_HUB_OFFLINE")
        self.assertEqual((self.requests, self.cached()), ([], []))
