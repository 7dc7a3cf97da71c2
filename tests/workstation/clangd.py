"""Asks a real clangd, as an editor does."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

_ERROR = 1


class Editor:
    def __init__(self, process):
        self._process = process

    def errors(self, file):
        """Opens the file."""
        document = {"uri": file.as_uri(), "languageId": "cpp", "version": 1}
        self.send("textDocument/didOpen", {"textDocument": document | {"text": file.read_text()}})
        while (params := self._receive().get("params", {})).get("uri") != document["uri"]:
            pass
        return [each["message"] for each in params["diagnostics"] if each["severity"] == _ERROR]

    def definition(self, file, word):
        """The file in which the first `word` of an open file is defined, and that line."""
        before = file.read_text().partition(word)[0].split("\n")
        position = {"line": len(before) - 1, "character": len(before[-1])}
        place = {"textDocument": {"uri": file.as_uri()}, "position": position}
        found = self.ask("textDocument/definition", place)[0]
        path = Path(unquote(urlsplit(found["uri"]).path))
        return path, path.read_text().split("\n")[found["range"]["start"]["line"]]

    def ask(self, method, params):
        self.send(method, params, id=method)
        while (answer := self._receive()).get("id") != method:
            pass
        return answer["result"]

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | more).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _receive(self):
        size = int(self._process.stdout.readline().partition(b":")[2])
        self._process.stdout.readline()
        return json.loads(self._process.stdout.read(size))


@contextmanager
def editing(folder):
    """`folder` holds compile_commands.json."""
    names = (*(f"clangd-{version}" for version in range(19, 30)), "clangd")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "These tests need clangd: apt-get install clangd-19"
    argv = [program, f"--compile-commands-dir={folder}", "--background-index=0", "--log=error"]
    # A killed clangd would otherwise leave 25 MB of precompiled headers in /tmp for each file.
    argv.append("--pch-storage=memory")
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            editor = Editor(process)
            editor.ask("initialize", {"rootUri": folder.as_uri(), "capabilities": {}})
            editor.send("initialized", {})
            yield editor
        finally:
            process.kill()
