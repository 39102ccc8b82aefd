import shutil
from itertools import combinations

import pytest
from rich.color import Color

from gputui.errors import GputuiError
from gputui.folders import config_folder
from gputui.model.catalogue import BUILT_IN
from gputui.tui.settings import Preferences, Settings, load_theme, theme_files
from gputui.tui.views import ACTION_GROUPS
from tests.support.shared import REPOSITORY
from tests.support.timelines import wandering_timeline
from tests.tui.driving import running

SHIPPED = sorted(path.stem for path in (REPOSITORY / "themes").glob("*.toml"))


@pytest.fixture
def path():
    (config_folder() / "themes").mkdir(parents=True)
    return config_folder() / "settings.toml"


def test_the_first_releases_settings_are_read(path):
    shutil.copy(REPOSITORY / "tests/golden/settings-v1.toml", path)
    settings = Settings(ACTION_GROUPS)
    series = Preferences().series | {"power": "bold", "cpu": "hidden"}
    assert settings.preferences == Preferences(
        "light", "graph", "elapsed", False, 2, 50, "2h", "250ms", "", series
    )
    actions = map(settings.keymap.action, ("ctrl+s", "S", "W", "w", "f5"))
    assert list(actions) == ["save", None, "series_power", None, "series_power"]


async def test_choices_are_remembered_and_comments_kept(path):
    path.write_text("# mine\n[keys]\nlegend = 'j'  # near the thumb\n")
    async with running(wandering_timeline(5), (250, 70)) as user:
        assert "j legend" in user.text
        await user.press("D", "z", "w", "l", "j", "?")
        assert "j             Legend" in user.text
        user.session.settings.save()
    again = Settings(ACTION_GROUPS).preferences
    assert (again.theme, again.view, again.series["power"], again.legend) == (
        "light",
        "graph",
        "normal",
        False,
    )
    assert "legend = 'j'  # near the thumb" in path.read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('theme = "dark"\nview = graph', "line 2"),
        ('\n\nview = "tall"', "line 3: view is wrong: choose from standard, graph, resources"),
        ("legend = 1", "line 1: legend is wrong"),
        ('colour = "red"', "line 1: colour is wrong: there is no such setting"),
        ('record_interval = "1ms"', "choose from 100ms to 1h"),
        ("keys = 3", "line 1: keys must be a table"),
        (
            'view = "graph"\n[keys]\nview = "ctrl+m"',
            "line 3: view is wrong: ctrl+m arrives as enter",
        ),
        ('[keys]\nsave = "x"\nopen = "x"', "line 3: open is wrong: x is given to save too"),
        ('[keys]\nsave = "control-s"', "is not a key"),
        ('[series]\ngpu = "thick"', "line 2: gpu is wrong"),
        ("legend = true\n\nlegend = false", "line 3"),
        ("# caf\xe9", "line 1: this is not UTF-8"),
    ],
)
def test_a_broken_file_names_the_line_gives_the_defaults_and_is_left_alone(path, text, words):
    path.write_text(text, "latin-1")
    settings = Settings(ACTION_GROUPS)
    assert words in settings.problem
    assert settings.preferences == Preferences()
    settings.preferences.legend = False
    settings.save()
    assert path.read_text("latin-1") == text


async def test_the_screen_starts_with_a_broken_theme_and_says_why(path):
    path.write_text('theme = "mine"')
    (path.parent / "themes/mine.toml").write_text('base = "light"\n[series]\ngpu = "green"')
    async with running(wandering_timeline(5), (200, 24)) as user:
        assert "mine.toml, line 3: gpu must be a colour" in user.text


def test_a_users_theme_builds_on_a_shipped_one(path):
    (path.parent / "themes/mine.toml").write_text('base = "light"\n[series]\ngpu = "#123456"')
    theme = load_theme("mine")
    assert theme.colours == load_theme("light").colours | {"gpu": "#123456"}
    assert (theme.dark, theme.opposite, "mine" in theme_files()) == (False, "dark", True)
    with pytest.raises(GputuiError, match="there is no theme 'nope'; choose from colour-blind"):
        load_theme("nope")


def linear(colour):
    return [
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
        for c in Color.parse(colour).triplet.normalized
    ]


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_theme_is_whole_and_readable(name):
    theme = load_theme(name)
    assert load_theme(theme.opposite).dark is not theme.dark

    def luminance(role):
        red, green, blue = linear(theme.colours[role])
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    for role in (*BUILT_IN.series, "text", "muted", "accent", "label", "good", "warning", "danger"):
        low, high = sorted((luminance(role), luminance("background")))
        assert high / low >= (4.5 if "contrast" in name else 3.5), role


@pytest.mark.parametrize("name", ["colour-blind", "colour-blind-light"])
def test_the_default_lines_differ_without_the_red_green_axis(name):
    def seen(series):
        red, green, blue = linear(load_theme(name).colours[series.id])
        return ((red + 2 * green) / 3) ** 0.45, blue**0.45

    for one, other in combinations([seen(it) for it in BUILT_IN.series.values() if it.shown], 2):
        assert abs(one[0] - other[0]) + abs(one[1] - other[1]) > 0.2
