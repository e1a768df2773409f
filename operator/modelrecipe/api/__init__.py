"""The ModelRecipe resource: the one source of the CRD and the field reference."""
