"""Whether a result is one that a call's schema allows."""

from typing import Any

from rescue.text import one_line, some


def misfit(result: Any, schema: Any) -> str:
    """What is wrong with the result, or "". With no schema, a result is text."""
    if schema is None:
        return "" if isinstance(result, str) else "it is not text, and the call has no schema"
    # These are slow to import.
    from jsonschema import Draft7Validator, SchemaError
    from jsonschema.exceptions import ValidationError
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With an empty registry, no reference in the schema is fetched.
        Draft7Validator.check_schema(schema)
        Draft7Validator(schema, registry=Registry()).validate(result)
    except ValidationError as error:
        place = ".".join(map(str, error.absolute_path))
        return one_line(f"{place}: {error.message}" if place else error.message)
    except (SchemaError, Unresolvable):
        return "the schema cannot be checked"
    return ""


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
    return set(schema.get("properties") or ()) if isinstance(schema, dict) else set()
