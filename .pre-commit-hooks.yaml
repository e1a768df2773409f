- id: modelrecipe-check
  name: modelrecipe check
  description: Run the preflight on ModelRecipe files. Set `args` to [] to ask the Hub too.
  language: python
  entry: modelrecipe check
  args: [--offline]
  types: [yaml]
  exclude: (^|/)templates/
  require_serial: true
