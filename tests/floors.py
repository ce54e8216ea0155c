"""Print the lowest version of each library that pyproject.toml allows, as constraints for pip."""

import re
import tomllib
from pathlib import Path


def floors():
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    matches = (
        re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", line) for group in groups for line in group
    )
    return [f"{match[1]}=={match[2]}" for match in matches if match]


if __name__ == "__main__":
    print("\n".join(floors()))
