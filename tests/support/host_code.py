"""A project that uses LTO and coverage, and ways to see whether its bytes are stable."""

# Two objects of one name, which `ld -r` can join only if their seeds differ.
MAKEFILE = """\
all: program one.a
%/u.o: %/u.c
\tcd $* && gcc -g -flto -c u.c
joined.o: a/u.o b/u.o
\tld -r $^ -o $@
partial.o: a/u.o b/u.o
\tgcc -flto -r $^ -o $@
covered.o: a/u.c
\tg++ --coverage -c $< -o $@
one.a: partial.o covered.o
\tgcc -flto --coverage main.c a/u.c b/u.c -o both
\tar rc $@ $^ covered.gcno both*.gcno
program: main.c joined.o
\tgcc -g -flto $^ -o $@ && ./$@
"""
HOST_CODE = {
    "Makefile": MAKEFILE,
    "a/u.c": "int a(void) { return 1; }\n",
    "b/u.c": "int b(void) { return 2; }\n",
    "main.c": "int a(void), b(void);\nint main(void) { return a() + b() != 3; }\n",
}


def unstable(document):
    return [p["message"] for p in document["problems"] if p["code"] == "unstable-bytes"]


def verified(service, build):
    return service.http.post(f"/builds/{build['id']}/verifications", params={"wait": 800}).json()
