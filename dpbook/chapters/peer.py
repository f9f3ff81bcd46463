"""TextAttack, in an environment of its own, for the benchmarks that time us beside it."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import requires, version
from pathlib import Path

import dpbook
import lib
from lib.data.sources import EMBEDDED
from lib.runs.cache import cached_folder

# Without these pins pip searches for minutes, since TextAttack's flair needs an older transformers.
PINS = ["textattack==0.3.11", "transformers==4.57.6", "huggingface-hub==0.36.2", "datasets==4.4.1"]
#: Runs after a script that defines `answer`. Whatever the script prints goes to the log.
SERVE = """
import json, sys
replies, sys.stdout = sys.stdout, sys.stderr
{script}
for request in map(json.loads, sys.stdin):
    print(json.dumps(answer(*request)), file=replies, flush=True)
"""


def requirements() -> list[str]:
    """TextAttack, all that our own code needs, and the same PyTorch and NumPy as ours."""
    ours = [each for each in requires("dpbook") or [] if "extra ==" not in each]
    same = [f"{name}=={version(name).split('+')[0]}" for name in ("torch", "numpy")]
    return PINS + ours + same


def link_packages(folder: Path) -> None:
    """Let a Python that starts in `folder` import our code, and nothing else of ours."""
    for package in lib, dpbook:
        (folder / package.__name__).symlink_to(package.__path__[0])


def _install(home: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    pip = [str(home / "bin/python"), "-m", "pip"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *requirements()], check=True)
    # On its first import TextAttack downloads NLTK data. This marker skips that.
    (home / "cache").mkdir()
    (home / "cache/post_install_check_3").touch()


class TextAttack:
    """Runs scripts on one thread in `folder`. The first use installs, from a package index."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        key = [requirements(), sys.version]
        self.home = cached_folder("textattack", key, _install, by_source=False)
        link_packages(folder)

    @contextmanager
    def serving(self, script: str) -> Iterator[Callable[..., object]]:
        """The function `answer` that `script` defines. Its arguments and its result are JSON."""
        variables = {
            "PYTHONPATH": str(self.folder),
            "TA_CACHE_DIR": str(self.home / "cache"),
            "NLTK_DATA": str(EMBEDDED / "nltk_data"),
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        }
        log = self.folder / "peer.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [str(self.home / "bin/python"), "-c", SERVE.format(script=script)],
                cwd=self.folder,
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as process,
        ):

            def answer(*request: object) -> object:
                assert process.stdout
                print(json.dumps(request), file=process.stdin, flush=True)
                if not (reply := process.stdout.readline()):
                    raise RuntimeError(f"TextAttack's process stopped:\n{log.read_text()}")
                return json.loads(reply)

            yield answer
