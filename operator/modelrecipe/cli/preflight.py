"""The operator's preflight, for recipes in files."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from modelrecipe.api.base import Json
from modelrecipe.api.findings import Finding, error, field_name
from modelrecipe.api.installation import Installation
from modelrecipe.api.reasons import Reason
from modelrecipe.cli.inputs import Written
from modelrecipe.cli.output import say
from modelrecipe.hardware.table import GpuTable, Inventory
from modelrecipe.hub.facts import Answer, Problem, Ref
from modelrecipe.resolve import dynamo
from modelrecipe.resolve.candidates import Candidate, candidates
from modelrecipe.resolve.settings import Settings, resolve
from modelrecipe.resolve.sources import sources_of

_NEEDS_A_TOKEN = (Reason.ACCESS_DENIED, Reason.REPOSITORY_NOT_FOUND)


@dataclass
class Checked:
    written: Written
    targets: list[Settings] = field(default_factory=list)

    def rows(self, targets: Iterable[Settings] | None = None) -> list[Json]:
        """Each finding once, with the targets that it concerns."""
        concerned: dict[Finding, list[str]] = {finding: [] for finding in self.written.findings}
        for target in self.targets if targets is None else targets:
            for finding in target.findings:
                concerned.setdefault(finding, []).append(target.candidate.name)
        recipe = self.written.recipe
        rows: list[Json] = [
            {
                "file": self.written.file,
                "line": self.written.line(finding),
                "recipe": recipe.name if recipe else None,
                "targets": names,
                "severity": finding.severity,
                "code": finding.code,
                "field": field_name(finding.path),
                "message": finding.message,
                "fix": finding.fix,
            }
            for finding, names in concerned.items()
        ]
        return sorted(rows, key=lambda row: row["line"])


def as_text(row: Json) -> str:
    place = f"{row['field']}: " if row["field"] else ""
    head = f"{row['file']}:{row['line']}: {row['severity']} {row['code']}"
    return f"{head}: {place}{row['message']}. {row['fix']}."


def look_up(refs: Iterable[Ref], installation: Installation) -> dict[Ref, Answer]:
    """With the user's own Hugging Face login."""
    from modelrecipe.hub import client  # slow to import, and --offline never needs it

    client.configure(installation.hub)
    wanted, endpoint = sorted(set(refs)), installation.hub.endpoint
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda ref: client.look_up(ref, endpoint, None), wanted)
        return dict(zip(wanted, answers, strict=True))


def _candidates(
    written: Written, installation: Installation, inventory: Inventory, target: str | None
) -> list[Candidate]:
    if written.recipe is None:
        return []
    every = list(candidates(written.recipe.spec, installation, inventory))
    chosen = [
        candidate
        for candidate in every
        if not inventory.present or candidate.gpu.name == inventory.present[0].name
        if target in (None, candidate.name, candidate.name.partition("/")[0])
    ]
    if not chosen:
        fix = f"It has {', '.join(candidate.name for candidate in every)}"
        message = "the recipe has no such target"
        written.findings.append(error(Reason.UNKNOWN_GPU, ("spec", "targets"), message, fix))
    return chosen


def preflight(
    files: list[Written],
    installation: Installation,
    gpu: str | None,
    target: str | None,
    offline: bool,
    for_dynamo: bool = False,
) -> list[Checked]:
    inventory = Inventory.of(GpuTable(installation.gpus), [], [gpu] if gpu else [])
    if gpu and not inventory.table.find(gpu):
        say(f"{gpu} is not in the hardware table, so no fit is checked.")
    found = [_candidates(written, installation, inventory, target) for written in files]
    answers: dict[Ref, Answer] = {}
    if not offline:
        refs = (r for some in found for c in some for r in sources_of(c.worker, {}).refs)
        answers = look_up(refs, installation)
    problems = {ref: answer for ref, answer in answers.items() if isinstance(answer, Problem)}
    for ref, problem in problems.items():
        if problem.reason == Reason.HUB_UNREACHABLE:  # no fault of the recipe's
            say(f"Going on without the Hub: {problem.message}.")
            del answers[ref]
    # The cluster's token may see what this machine's login cannot.
    hidden = {ref for ref, problem in problems.items() if problem.reason in _NEEDS_A_TOKEN}
    lenient = {ref: answer for ref, answer in answers.items() if ref not in hidden}
    checked = []
    for written, some in zip(files, found, strict=True):
        checked.append(Checked(written))
        if recipe := written.recipe:
            known = lenient if recipe.spec.token_secret else answers
            checked[-1].targets = [
                dynamo.for_dynamo(resolve(recipe, dynamo.on_dynamo(c), known, installation))
                if for_dynamo
                else resolve(recipe, c, known, installation)
                for c in some
            ]
    return checked
