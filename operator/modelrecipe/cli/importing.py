"""`modelrecipe import`."""

from modelrecipe.api import names
from modelrecipe.api.reasons import Reason
from modelrecipe.cli.files import content_of
from modelrecipe.cli.output import Fault, Usage, say
from modelrecipe.cli.yaml_output import print_for_people
from modelrecipe.importers import formats, paste, recipe
from modelrecipe.importers.launch import Choices, Refusal


def run(files: list[str], name: str | None, choices: Choices) -> None:
    if name and not names.is_valid(name):
        raise Usage(f"--name: {names.NAME_RULE}.")
    found, file = [], ""
    try:
        for file in files:
            found += formats.read(content_of(file, paste.MAX_BYTES), choices)
        launches, workers = [launch for launch, _ in found], [worker for _, worker in found]
        made = recipe.join(launches, workers, name)
        targets = recipe.preflight(made["metadata"]["name"], made["spec"])
    except Refusal as refusal:
        raise Fault(f"{file}:{refusal.line}: cannot import ({refusal.why}): {refusal}.") from None
    print_for_people(made)
    for note in dict.fromkeys(note for launch in launches for note in launch.notes):
        say(f"note: {note}")
    findings = dict.fromkeys(finding for target in targets for finding in target.findings)
    for finding in (finding for finding in findings if finding.code != Reason.FACTS_UNAVAILABLE):
        say(f"{finding.severity} {finding.code}: {finding}")
    if any(target.errors for target in targets):
        raise Fault("The recipe needs those errors corrected before it is applied.")
