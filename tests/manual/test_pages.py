"""The manual's links lead somewhere, and its commands and recipes exist."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cukiln.core.recipe.schema import Recipe

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/*/*.md")])
COMMANDS = json.loads((ROOT / "tests/releases/names.json").read_text())["properties"]["commands"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def links(page):
    found = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [link.partition("#") for link in found if link and "://" not in link]


def anchors(page):
    found = list(tokens(page))
    titles = (found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, _, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path, _, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()


@each_page
def test_each_command_in_an_example_exists_with_its_options(page):
    scripts = [token.content for token in tokens(page) if token.info in ("sh", "console")]
    text = "".join(scripts).replace("\\\n", " ")
    for line in re.findall(r"(?m)(?:^|^\$ |&& )cukiln (.*)", text):
        # What follows `--`, `&&`, `|` or `;` is another program's command line.
        ours = re.split(r"(?: --| &&| \||;) ", line)[0]
        words = shlex.split(ours, comments=True)
        known = COMMANDS["properties"]
        assert words[0] in known, line
        while words and "properties" in known.get(words[0], {}):
            known = known[words.pop(0)]["properties"]
        options = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert options <= {*known, "--help"}, line


def test_each_recipe_in_the_guides_is_valid():
    guides = sorted(ROOT.glob("docs/guides/*.md"))
    recipes = [token.content for page in guides for token in tokens(page) if token.info == "toml"]
    assert recipes
    for recipe in recipes:
        Recipe.model_validate(tomllib.loads(recipe))
