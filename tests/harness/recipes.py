"""The commands of docs/recipes.md, so that tests run what the manual says."""
import shlex

from harness.paths import ROOT


def commands(question: str) -> list[list[str]]:
    """The words after `tracectl` of each command in the block that follows the question."""
    text = (ROOT / "docs/recipes.md").read_text()
    block = text[text.index(question):].split("```")[1].removeprefix("sh").replace("\\\n", "")
    return [shlex.split(line, comments=True)[1:] for line in block.strip().splitlines()]
