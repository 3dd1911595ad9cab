"""The FetchContent project of docs/install.md, built from a git URL.

It is also the one build with no Cargo features, and unoptimised, which is several times cheaper.
"""

import json
import sys

from consumer import PRODUCT, ROOT, Case, build_project, run, sample


class FetchContent(Case):
    def test_it_builds_with_no_features_and_leaves_the_sources_alone(self) -> None:
        # A repository of the files as they are now, committed or not.
        repository = self.scratch()
        run("git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
        git = "git", "--git-dir", repository, "--work-tree", ROOT
        run(*git, "add", "--all", cwd=ROOT)
        author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        run(*git, *author, "commit", "--no-verify", "--no-gpg-sign", "--message=All")

        build = build_project(
            self.scratch(),
            sample("FetchContent_Declare").replace("/path/to/tenon", str(repository)),
            "-DTENON_CARGO_PROFILE=dev",
            "-DTENON_CARGO_FLAGS=--no-default-features",
            CARGO_PROFILE_DEV_DEBUG=0,
            CARGO_INCREMENTAL=0,
        )
        self.assertEqual(run(build / "app"), PRODUCT)
        changes = run("git", "status", "--short", "--ignored", cwd=build / "_deps/tenon-src")
        self.assertEqual(changes, "")

        folder = build / "_deps/tenon-build/target/debug"
        library = folder / ("libtenon.dylib" if sys.platform == "darwin" else "libtenon.so")
        settings = {"TENON_LIBRARY": library, "PYTHONPATH": ROOT / "bindings/python"}
        backends = json.loads(
            run(sys.executable, "-B", ROOT / "tests/gpu/kit/backends.py", **settings)
        )
        reasons = {backend["name"]: backend["reason"] for backend in backends}
        for name, feature in [("hip", "rocm"), ("cuda", "cuda"), ("mlx", "mlx")]:
            self.assertIn(f"lacks the Cargo feature `{feature}`", reasons[name])
