"""Each measurement gets a fresh process, set cores, a time limit and a cache of its own."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Run:
    seconds: float  # of the whole process
    peak: int  # resident bytes
    value: Any  # what the command printed, or the function returned
    failure: str | None


@dataclass(frozen=True)
class Runner:
    scratch: Path
    cores: int
    timeout: float

    def empty_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def command(self, *arguments: object, cache: Path | None = None) -> Run:
        """The `estimable` command, by default with an empty cache."""
        return self._module("estimable", arguments, cache)

    def call(self, function: str, **arguments: Any) -> Run:
        """A function of this package, named so that only the fresh process imports it."""
        path = self.empty_folder() / "call"
        path.write_bytes(pickle.dumps((function, arguments)))
        run = self._module("benchmarks.worker", (path,), None)
        return replace(run, value=None if run.failure else pickle.loads(path.read_bytes()))

    def _module(self, module: str, arguments: tuple[object, ...], cache: Path | None) -> Run:
        environment = {"JAX_PLATFORMS": "cpu", "STAN_BUILD_DIR": str(self.scratch), **os.environ}
        environment["ESTIMABLE_CACHE_DIR"] = str(cache or self.empty_folder())
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        watch = [sys.executable, "-m", "benchmarks.watch", self.cores, self.timeout]
        command = [str(word) for word in (*watch, sys.executable, "-m", module, *arguments)]
        return Run(**json.loads(subprocess.check_output(command, env=environment, cwd=ROOT)))
