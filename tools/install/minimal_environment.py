"""A virtual environment with only the given requirements, linked from the current one to avoid downloading torch."""

import os
import shutil
import sysconfig
import venv
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..environment import get_python_path


class MinimalEnvironment:
    def __init__(self, directory: Path, requirements: Iterable[str]) -> None:
        venv.create(directory, symlinks=os.name != "nt")
        self.python = get_python_path(directory)
        self.packages = directory / Path(sysconfig.get_path("purelib")).relative_to(sysconfig.get_path("data"))
        for distribution in _resolve_distributions(["pip", *requirements]):
            self._copy_distribution(distribution)

    def get_versions(self) -> dict[str, str]:
        metadata.MetadataPathFinder().invalidate_caches()
        return {package.name: package.version for package in metadata.distributions(path=[str(self.packages)])}

    def _copy_distribution(self, distribution: metadata.Distribution) -> None:
        for file in distribution.files or ():
            source, target = Path(str(file.locate())), self.packages / file
            if ".." not in file.parts and source.exists() and not target.exists():  # scripts name the other Python
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(source, target)  # through a symbolic link, pip could remove the original
                except OSError:  # another disk
                    shutil.copy2(source, target)


def _resolve_distributions(lines: Iterable[str]) -> Iterable[metadata.Distribution]:
    pending = [Requirement(text) for line in lines if (text := line.partition("#")[0].strip())]
    distributions, visited = {}, set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                distributions[name] = metadata.distribution(name)
                dependencies = map(Requirement, distributions[name].requires or ())
                pending += [
                    dependency
                    for dependency in dependencies
                    if not dependency.marker or dependency.marker.evaluate({"extra": extra})
                ]
    return distributions.values()
