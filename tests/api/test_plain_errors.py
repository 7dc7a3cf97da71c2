"""A value of the wrong form is refused in words, wherever it is given."""

import json

import httpx
from releases.interface import DOCUMENTS

from cukiln.core.recipe.validation import PATTERN_MEANINGS


def test_every_published_pattern_has_its_meaning_in_words():
    patterns = set()

    def collect(node):
        patterns.update(node.get("patternProperties", ()))
        patterns.update([node["pattern"]] if isinstance(node.get("pattern"), str) else [])
        return node

    for file in DOCUMENTS:
        json.loads(file.read_text(), object_hook=collect)
    assert len(patterns) > 10
    assert patterns - PATTERN_MEANINGS.keys() == set()


def test_no_body_form_or_recipe_is_refused_with_a_regular_expression(service):
    project = {"name": "a b", "git": "https://forge.invalid/a/b", "forge": "gitea", "secret": "s"}
    form = httpx.post(
        f"{service.url}/projects", data=project, headers=service.http.headers, timeout=900
    )
    recipe = service.refusal({"k.cu": "", "cukiln.toml": '[flags."no name"]\n'})
    for said in (service.http.post("/projects", json=project).text, form.text, recipe["cause"]):
        assert "letters, digits" in said
        assert "A-Za-z" not in said
