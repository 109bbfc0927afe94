"""Times Cloud Storage over TLS with a login, beside other installations of composerkit, by CPU time.

python -m benchmarks.transport                              this one, with and without its own session
python -m benchmarks.transport --beside OTHER/bin/composerkit
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from requests.utils import DEFAULT_CA_BUNDLE_PATH

from benchmarks import harness
from benchmarks.sync import require_match
from composerkit.testing import GcsBucket, run_emulator
from tests.support.network.tls_front import TokenService

# The same command with google-auth's session as it is, on the same connections.
PLAIN_SESSION = """
from composerkit.core.http.connections import EndpointAdapter
from composerkit.storage.gcs.session import StorageSession
del StorageSession.prepare_request, StorageSession.merge_environment_settings, StorageSession.send
signing = StorageSession.__init__
def plain(session, pool):
    signing(session, pool)
    session.mount("https://", EndpointAdapter(pool))
    session.trust_env = False
StorageSession.__init__ = plain
from composerkit.cli.main import main
main()
"""


def one_round(command: list[object], tree: Path, scratch: Path, rtt_ms: float) -> dict[str, harness.Timing]:
    with (
        run_emulator(way="process") as server,
        TokenService(scratch, rtt_ms=rtt_ms) as tokens,
        tokens.front(server.port, rtt_ms=rtt_ms) as front,
    ):
        bucket, root = GcsBucket(server.endpoint), scratch / "project"
        shutil.copytree(tree, root / "dags")
        harness.make_project(root, bucket.url)
        # A bundle of the usual size, since reading it is part of the cost.
        bundle = scratch / "bundle.pem"
        bundle.write_bytes(Path(DEFAULT_CA_BUNDLE_PATH).read_bytes() + tokens.certificate.read_bytes())
        environ = tokens.login("impersonation")
        environ |= {"STORAGE_EMULATOR_HOST": front.endpoint, "REQUESTS_CA_BUNDLE": str(bundle)}

        def run(*args: object) -> harness.Timing:
            with tempfile.TemporaryDirectory(dir=scratch) as cache:
                cold = environ | {"COMPOSERKIT_CACHE_DIR": cache}
                return harness.measure([*command, *args], cwd=root, env=cold, wan=front)

        timings = {
            "First sync": run("sync", "bench"),
            "Unchanged sync": run("sync", "bench"),
            "Empty worker": run("pull", bucket.url, scratch / "worker"),
        }
        require_match(root, bucket)
        return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", type=Path, nargs="*", default=[], help="other composerkit programs")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rtt-ms", type=float, default=40)
    options = parser.parse_args()
    others = {str(program): [program] for program in options.beside}
    tools = {"composerkit": harness.COMPOSERKIT} | (others or {"plain session": [sys.executable, "-c", PLAIN_SESSION]})
    timings = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as tree:
        harness.make_tree(Path(tree), options.files)
        harness.precompile()
        for _ in range(options.rounds):
            for tool, command in tools.items():
                with tempfile.TemporaryDirectory() as scratch:
                    for case, timing in one_round(command, Path(tree), Path(scratch), options.rtt_ms).items():
                        timings[case][tool].append(timing)
    best = {
        case: {tool: min(found, key=lambda timing: timing.cpu) for tool, found in by_tool.items()}
        for case, by_tool in timings.items()
    }
    harness.print_table(f"{options.files:,} files over TLS, the run with the least CPU time of {options.rounds}", best)


if __name__ == "__main__":
    main()
