"""Others' text stays text, in comments and in annotations."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cukiln.cli.annotations import annotations_in, for_github
from cukiln.core.ci.markdown import block, code

PIECES = ["`", "```", "|", "\\", "\n", "\r", " ", "<b>", "@all", "#1", "[a](b)", "/close", "~~~"]
texts = st.lists(st.sampled_from(PIECES) | st.characters()).map(lambda parts: "x" + "".join(parts))
parse = MarkdownIt("commonmark").enable("table").parse


@given(texts)
def test_a_name_is_one_code_span_in_one_cell(text):
    tokens = parse(f"| a | b |\n|---|---|\n| {code(text)} | end |")
    cells = [token.children for token in tokens if token.type == "inline"]
    assert [[child.type for child in cell] for cell in cells[2:]] == [["code_inline"], ["text"]]
    assert cells[3][0].content == "end"


@given(texts)
def test_a_message_is_one_code_block_with_no_command_line(text):
    assert [token.type for token in parse(f"{block(text)}\n\n***")] == ["fence", "hr"]
    assert not any(line.startswith("/") for line in block(text).splitlines())


def test_an_annotation_is_one_line_whatever_it_quotes():
    message = "k.cu failed:\na,b.h:3:9: fatal error: 100% gone\nk.cu(4): warning #177-D: unused"
    assert [for_github(each) for each in annotations_in("error", "c", message, "src")] == [
        "::error file=src/a%2Cb.h,line=3,title=c::100%25 gone",
        "::warning file=src/k.cu,line=4,title=c::unused",
    ]
    (whole,) = annotations_in("error", "c", "first\n::notice::second", ".")
    assert for_github(whole) == "::error title=c::first%0A::notice::second"
