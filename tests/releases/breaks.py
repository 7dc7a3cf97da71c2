"""Finds what a newer JSON Schema or OpenAPI document takes away from users of an older one."""

_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_INNER = ("items", "additionalProperties", "propertyNames")


class Schemas:
    """Two documents, in which the schemas that are compared have their references."""

    def __init__(self, old, new):
        self._old, self._new = old, new

    def input_breaks(self, old, new, where):
        """What was accepted must still be, and mean the same."""
        if "default" in old and old["default"] != new.get("default"):
            yield f"{where}: its default has changed"
        now = _choices(self._new, new)
        for was in _choices(self._old, old):
            takers = [each for each in now if each.get("type") in (was.get("type"), None)]
            tries = [list(self._narrowed(was, each, where)) for each in takers]
            yield from min(tries, key=len, default=[f"{where}: it takes no {was.get('type')}"])

    def output_breaks(self, old, new, where):
        """What was given must still be. States and other choices may be added to."""
        before = _choices(self._old, old)
        for now in _choices(self._new, new):
            givers = [each for each in before if each.get("type") in (now.get("type"), None)]
            tries = [list(self._withheld(each, now, where)) for each in givers]
            yield from min(tries, key=len, default=[f"{where}: it may now be {now.get('type')}"])

    def _narrowed(self, old, new, where):
        for bounds, stricter in ((_LOWER, max), (_UPPER, min)):
            for bound in new.keys() & bounds:
                if bound not in old or stricter(old[bound], new[bound]) != old[bound]:
                    yield f"{where}: its {bound} is stricter"
        for rule in new.keys() & ("pattern", "const"):
            if old.get(rule) != new[rule]:
                yield f"{where}: its {rule} has changed"
        if "enum" in new and not ("enum" in old and set(old["enum"]) <= set(new["enum"])):
            yield f"{where}: it has fewer choices"
        for name in set(new.get("required", ())) - set(old.get("required", ())):
            yield f"{where}.{name} is now required"
        yield from _parts(old, new, where, self.input_breaks)

    def _withheld(self, old, new, where):
        for name in set(old.get("required", ())) - set(new.get("required", ())):
            yield f"{where}.{name} may now be absent"
        if "enum" in new and not set(old.get("enum", ())) <= set(new["enum"]):
            yield f"{where}: one of its values is gone"
        yield from _parts(old, new, where, self.output_breaks)


def schema_breaks(old, new, where):
    return list(Schemas(old, new).input_breaks(old, new, where))


def api_breaks(old, new):
    schemas, found = Schemas(old, new), []
    for path, operations in old["paths"].items():
        for method, was in operations.items():
            where, now = f"{method.upper()} {path}", new["paths"].get(path, {}).get(method)
            if now is None:
                found.append(f"{where} is gone")
                continue
            # Generated clients name their functions by it.
            if was["operationId"] != now["operationId"]:
                found.append(f"{where}: its operationId has changed")
            if now.get("security") and not was.get("security"):
                found.append(f"{where} now needs a token")
            found += schemas.input_breaks(_asked(was), _asked(now), where)
            found += schemas.output_breaks(_answered(was), _answered(now), where)
    return found


def _asked(operation):
    given = {f"{each['in']}.{each['name']}": each for each in operation.get("parameters", ())}
    if body := operation.get("requestBody"):
        given |= {f"body.{kind}": body | each for kind, each in body["content"].items()}
    return {
        "properties": {name: each["schema"] for name, each in given.items()},
        "required": [name for name, each in given.items() if each.get("required")],
    }


def _answered(operation):
    answers = {
        status: {"properties": {k: v["schema"] for k, v in answer.get("content", {}).items()}}
        for status, answer in operation["responses"].items()
    }
    return {"properties": answers}


def _parts(old, new, where, compare):
    for table in ("properties", "patternProperties"):
        for name, was in old.get(table, {}).items():
            if name in new.get(table, {}):
                yield from compare(was, new[table][name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
    for inner in _INNER:
        if isinstance(old.get(inner), dict) and isinstance(new.get(inner), dict):
            yield from compare(old[inner], new[inner], f"{where}[]")


def _choices(document, schema):
    if "$ref" in schema:
        target = document
        for part in schema["$ref"].split("/")[1:]:
            target = target[part]
        return _choices(document, target)
    nested = schema.get("anyOf") or schema.get("oneOf")
    return [each for one in nested for each in _choices(document, one)] if nested else [schema]
