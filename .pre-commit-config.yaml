# These use the project's own .venv, so they agree with .ci/run.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^gputui/.*\.py$
        pass_filenames: false
      - id: imports
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(gputui/.*\.py|pyproject\.toml)$
        pass_filenames: false
