"""Makefiles with every kind of rule for a file that came with the sources."""

import uuid

NEW = {"in": "new\n"}
TEMPLATE = {"Makefile": "seen: x.h\n\tcat $< > $@\nx.h:\n\tcp x.def.h $@\n", "x.def.h": "default\n"}

# Each is a folder whose make leaves the file `seen`, with what that must hold.
REMADE = {
    "chain": {
        "Makefile": "seen: a\n\tcat a > $@\na: b\n\tcat b > $@\nb: in\n\tcat in > $@\n",
        **dict.fromkeys(("a", "b", "seen"), "old\n"),
    },
    "chain-past-an-unchanged-file": {
        "Makefile": "seen: b\n\tcat b > $@\nb: in\n\tcmp -s in b || cp in b\n",
        "b": "new\n",
        "seen": "old\n",
    },
    "changed-inputs": {"Makefile": "seen: in\n\tcat $? /dev/null > $@\n", "seen": "old\n"},
    "pattern": {"Makefile": "seen: in.h\n\tcat $< > $@\n%.h: %\n\tcat $< > $@\n", "in.h": "old\n"},
    "secondary": {
        "Makefile": ".SECONDARY:\nseen: in.h\n\tcat $< > $@\n%.h: %\n\tcat $< > $@\n",
        **dict.fromkeys(("in.h", "seen"), "old\n"),
    },
    "suffix": {
        "Makefile": ".POSIX:\n.SUFFIXES: .x .y\nseen: a.y\n\tcat a.y > $@\n.x.y:\n\tcat $< > $@\n",
        "a.x": "new\n",
        "a.y": "old\n",
    },
    "no-inputs": {
        "Makefile": "seen: $(wildcard *.h)\n\tcat $^ > $@\nx.h:\n\tcat in $^ > $@\n",
        "x.h": "old\n",
    },
    "no-inputs-in-its-turn": {
        "Makefile": ".NOTPARALLEL:\nall: x.gen seen\nseen:\n\tcat x.gen > $@\n"
        "x.gen: in\n\tcat in > $@\n",
        **dict.fromkeys(("x.gen", "seen"), "old\n"),
    },
    "no-inputs-by-pattern": {
        "Makefile": "seen: in.h\n\tcat $< > $@\n%.h:\n\tcat $(dir $(firstword $(MAKEFILE_LIST)))$* "
        "> $@\n",
        "in.h": "old\n",
    },
    "order-only": {"Makefile": "seen: | in\n\tcat in > $@\n", "seen": "old\n"},
    "odd-names": {
        "Makefile": "seen: a\\ b c\\#$$d\n\tcat a?b c??d | uniq > $@\na\\ b c\\#$$d:\n"
        "\tcat in > '$@'\n",
        **dict.fromkeys(("a b", "c#$d"), "old\n"),
    },
    "recursive": {
        "Makefile": "seen:\n\techo once >> count\n\t$(MAKE) -C sub\n\tcat sub/x > $@\n"
        "\ttest $$(wc -l < count) = 1\nseen: SHELL = /bin/bash\n",
        "sub/Makefile": "x: ../in\n\tcat $< > $@\n",
        "sub/x": "old\n",
    },
    "folder-of-the-caller": {
        "Makefile": "seen:\n\ttrue; $(MAKE) -C sub\n",
        "sub/Makefile": "a:\n\t$(MAKE) b\nb:\n\tcat $(PWD)/in > ../seen\n",
    },
    "once-in-a-recursive-line": {
        "Makefile": "seen: SHELL = /bin/bash\nseen:\n\t+cat in >> $@$(shell echo >> count)\n"
        "\ttest $$(wc -l < count) = 1\n",
    },
    "included": {
        "Makefile": "include x.mk\nseen:\n\techo $(X) > $@\nx.mk: in\n\tsed s/^/X=/ in > $@\n",
        "x.mk": "X=old\n",
    },
    "rule-in-a-made-makefile": {
        "Makefile": "seen: x.gen\n\tcat $< > $@\ninclude r.mk\n"
        "r.mk:\n\techo 'x.gen: in ; cat in > x.gen' > $@\n",
        "x.gen": "old\n",
    },
    "included-copy": {
        "Makefile": "include x.mk\nseen:\n\techo $(X) > $@\nx.mk: sm90.mk\n\tcp $< $@\n",
        "x.mk": "X=old\n",
        "sm90.mk": "X=new\n",
    },
    "own-curdir": {"Makefile": "CURDIR = $(shell pwd)\nseen: in\n\tcat in > $@\n", "seen": "old\n"},
    "hidden-redirection": {"Makefile": "TO = > $@\nseen: in\n\techo new $(TO)\n", "seen": "old\n"},
    "vpath": {
        "Makefile": "VPATH = src\nseen: x.gen\n\tcat $$(find . -name x.gen) > $@\n"
        "x.gen: in\n\tcat $< > $@\n",
        "src/x.gen": "old\n",
    },
    "subfolder": {
        "Makefile": "VPATH = src\nseen: $(wildcard src/*.gen)\n\tcat $^ /dev/null > $@\n"
        "src/x.gen: in\n\tcat $< > $@\n",
        "src/x.gen": "old\n",
    },
    "make-in-a-function": {
        "Makefile": "seen: $(shell $(MAKE) -s --no-print-directory -C sub)\n\tcat $< > $@\n"
        "x.gen: in\n\tcat in > $@\n",
        "sub/Makefile": "name:\n\t@echo x.gen\n",
        "x.gen": "old\n",
    },
}
LEFT = {
    "settings-header": TEMPLATE | {"x.h": "mine\n"},
    "settings-header-with-its-template": {
        "Makefile": "CP = cp\nseen: x.h\n\tcat $< > $@\nx.h: x.def.h\n\t$(CP) $< $@\n",
        "x.h": "mine\n",
        "x.def.h": "default\n",
    },
    "source-named-as-its-object": {
        "Makefile": "seen: k.cu.o\n\tcat $< > $@\n%.cu.o: %.cu\n\tcat $< > $@\n",
        "k.cu": "mine\n",
    },
    "settings-makefile": {
        "Makefile": "include x.mk\nseen:\n\techo $(X) > $@\nx.mk: x.in\n\tcp $< $@\n",
        "x.mk": "X=mine\n",
        "x.in": "X=default\n",
    },
    "complaint": {
        "Makefile": 'seen: x.h\n\tcat $< > $@\nx.h:\n\t@echo "Fetch it; see README" >&2; exit 1\n',
        "x.h": "mine\n",
    },
    "autotools": {
        "Makefile": "seen: configure\n\tcat $< > $@\nconfigure: in\n\tcd . && $(AUTOCONF)\n"
        "AUTOCONF = autoconf-2.13\n",
        "configure": "mine\n",
    },
    "built-in-rule": {"Makefile": "seen: run\n\tcat $< > $@\n", "run": "mine\n", "run.sh": "x\n"},
    "kept": {
        "Makefile": "seen: kept\n\tcat $< > $@\nkept: b\n\tcat b > $@\nb: in\n\tcat in > $@\n",
        "kept": "mine\n",
        "seen": "old\n",
    },
}
EXPECTED = dict.fromkeys(REMADE, "new") | dict.fromkeys(LEFT, "mine")


def in_folders(cases):
    files = {f"{name}/{p}": text for name in cases for p, text in (NEW | cases[name]).items()}
    return files | {"unique": uuid.uuid4().hex}


def run(service, files, script, *, recipe=None, **request):
    """What the script printed to `result`."""
    command = {"run": ["sh", "-ec", script], "artifacts": ["result"]}
    build = service.build(files, recipe={"command": command} | (recipe or {}), archs=[], **request)
    return service.read(build, "default/result").decode()


def seen_in_each(service, **request):
    script = "for d in */; do gmake -C $d; echo ${d%/} $(cat $d/seen) >> result; done"
    lines = run(service, in_folders(REMADE | LEFT), script, recipe={"keep": ["*/kept"]}, **request)
    return dict(line.split(" ", 1) for line in lines.splitlines())
