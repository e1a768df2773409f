"""`modelrecipe check`."""

from modelrecipe.cli.inputs import read_installation, read_recipes
from modelrecipe.cli.output import Fault, harmless, print_json, say
from modelrecipe.cli.preflight import as_text, preflight


def run(
    files: list[str], gpu: str | None, offline: bool, as_json: bool, config: str | None
) -> None:
    installation = read_installation(config)
    written = [recipe for file in files for recipe in read_recipes(file)]
    checked = preflight(written, installation, gpu, None, offline)
    rows = [row for recipe in checked for row in recipe.rows()]
    if offline:  # said once below, not for each model
        rows = [row for row in rows if row["code"] != "FactsUnavailable"]
    errors = sum(row["severity"] == "error" for row in rows)
    recipes = sum(recipe.recipe is not None for recipe in written)
    if as_json:
        print_json({"ok": not errors, "recipes": recipes, "offline": offline, "findings": rows})
    elif rows:
        print(harmless("\n".join(map(as_text, rows))))
    summary = f"Recipes: {recipes}. Errors: {errors}. Warnings: {len(rows) - errors}."
    summary += " Offline, so checkpoints and their fit are unchecked." if offline else ""
    if errors:
        raise Fault(summary)
    say(summary if written else f"No ModelRecipe in {', '.join(files)}.")
