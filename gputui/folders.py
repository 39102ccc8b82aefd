"""Where gputui keeps its own files."""

from pathlib import Path

import platformdirs


def config_folder() -> Path:
    return platformdirs.user_config_path("gputui", appauthor=False)


def settings_file() -> Path:
    return config_folder() / "settings.toml"


def state_folder() -> Path:
    return platformdirs.user_state_path("gputui", appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("gputui", appauthor=False)


def rescue_folder() -> Path:
    """Holds data that would otherwise have been lost."""
    return state_folder() / "rescued"
