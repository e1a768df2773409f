"""Other people's recipes in, a ModelRecipe out. Nothing in the input is ever run."""
