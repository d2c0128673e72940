"""Whether a result is one that a call's schema allows."""

from collections.abc import Iterator
from typing import Any

from rescue.planner.replay.sandbox import matches
from rescue.support.text import one_line, some


def misfit(result: Any, schema: Any) -> str:
    """Return what is wrong with the result, or "". With no schema, a result is text."""
    if schema is None:
        if isinstance(result, str):
            return ""
        return "it is not text, and the call has no schema"
    # These are slow to import.
    from jsonschema import Draft7Validator, FormatChecker, SchemaError
    from jsonschema.exceptions import ValidationError
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        Draft7Validator.check_schema(schema, format_checker=FormatChecker(formats=()))  # Python would judge patterns
        if isinstance(schema, dict):  # or a `$ref` back to the top would get the usual validator
            schema = {name: value for name, value in schema.items() if name != "$schema"}
        # With an empty registry, no reference in the schema is fetched.
        _validator_like_the_runtimes()(schema, registry=Registry()).validate(result)
    except ValidationError as error:
        place = ".".join(map(str, error.absolute_path))
        return one_line(f"{place}: {error.message}" if place else error.message)
    except (SchemaError, Unresolvable, ValueError):
        return "the schema cannot be checked"
    return ""


def _validator_like_the_runtimes() -> Any:
    """Return a validator that judges as the runtime's does.

    The runtime's patterns are JavaScript's, and it knows OpenAPI's `nullable`.
    """
    from jsonschema import Draft7Validator, validators
    from jsonschema.exceptions import ValidationError

    usual = Draft7Validator.VALIDATORS

    def of_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[Any]:
        if value is not None or not schema.get("nullable"):
            yield from usual["type"](validator, types, value, schema)

    def pattern(_validator: Any, source: str, value: Any, _schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not matches(source, value):
            yield ValidationError(f"{value!r} does not match {source!r}")

    def pattern_properties(validator: Any, patterns: Any, value: Any, _schema: Any) -> Iterator[Any]:
        if not isinstance(value, dict):
            return
        for name in value:
            for source in patterns:
                if matches(source, name):
                    yield from validator.descend(value[name], patterns[source], path=name)

    def other_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
        if not isinstance(value, dict):
            return
        patterned = []
        for source in schema.get("patternProperties", ()):
            patterned += [name for name in value if matches(source, name)]
        known = {"properties": [*schema.get("properties", ()), *patterned]}
        yield from usual["additionalProperties"](validator, allowed, value, known)

    keywords = {
        "type": of_type,
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": other_properties,
    }
    return validators.extend(Draft7Validator, keywords)  # type: ignore[no-untyped-call]


def why_it_no_longer_fits(result: Any, old_schema: Any, new_schema: Any) -> str:
    if old_schema == new_schema and (old_schema is not None or isinstance(result, str)):
        return ""
    if why := misfit(result, new_schema):
        return why
    # A schema that requires nothing allows the old result, and the script would still read `undefined`.
    old, new = _properties(old_schema), _properties(new_schema)
    if isinstance(result, dict) and (old - new) & result.keys() and (absent := new - old - result.keys()):
        return f"it has no {some(sorted(absent))}"
    return ""


def _properties(schema: Any) -> set[str]:
    if isinstance(schema, dict):
        return set(schema.get("properties") or ())
    return set()
