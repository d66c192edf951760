"""Stages that check and reshape dicts. None changes its input."""

from collections.abc import Iterable, Mapping
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, resolve
from rp_connect.pipeline._errors import ConfigurationError, ValidationError, field_mapping, list_fields
from rp_connect.pipeline._parts import Kind
from rp_connect.pipeline._stages.functions import SimpleStage


class SchemaValidator(SimpleStage):
    """Fails on a record that lacks a field of `schema` or has it in another type, or if `strict`, has other fields."""

    keeps_table = True

    def __init__(self, schema: Mapping[str, Any], strict: bool = False, name: str = "schema_validator") -> None:
        super().__init__(name, Kind.MAP, self._validate)
        self.schema = field_mapping(schema, "SchemaValidator")
        self.strict = strict
        for field, wanted in self.schema.items():
            try:
                isinstance(None, wanted)
            except TypeError:
                raise ConfigurationError(
                    f"the schema of {field!r} must be a type or a tuple of types, got {wanted!r}"
                ) from None

    def _validate(self, record: Any) -> Any:
        if not isinstance(record, dict):
            got = type(record).__name__
            raise self._invalid(f"Expected dict, got {got}", record, None, "dict", got)
        for field, wanted in self.schema.items():
            if field not in record:
                message = f"Missing required field {field!r}; the record has {list_fields(record)}"
                raise self._invalid(message, record, field, _type_name(wanted), "missing")
            if not isinstance(record[field], wanted):
                expected, got = _type_name(wanted), type(record[field]).__name__
                raise self._invalid(f"Field {field!r}: expected {expected}, got {got}", record, field, expected, got)
        if self.strict and len(record) > len(self.schema):
            extra = [field for field in record if field not in self.schema]
            got = type(record[extra[0]]).__name__
            raise self._invalid(f"Unexpected fields: {list_fields(extra)}", record, extra[0], "missing", got)
        return record

    def _invalid(self, message: str, record: Any, field: Any, expected: str, got: str) -> ValidationError:
        return ValidationError(message, self.name, record, field=field, expected=expected, got=got)


def _type_name(wanted: Any) -> str:
    if isinstance(wanted, tuple):
        return " or ".join(map(_type_name, wanted))
    return str(getattr(wanted, "__name__", wanted))


class RenameFields(SimpleStage):
    """Renames fields in their places. A renamed field replaces one that already has the new name."""

    keeps_table = True

    def __init__(self, mapping: Mapping[str, str], name: str = "rename_fields") -> None:
        self.mapping = names = field_mapping(mapping, "RenameFields")

        def rename(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            renamed = {names.get(field, field): value for field, value in record.items()}
            if len(renamed) < len(record):
                renamed.update((new, record[old]) for old, new in names.items() if old in record)
            return renamed

        super().__init__(name, Kind.MAP, rename)


class SelectFields(SimpleStage):
    """Keeps only `fields`, in that order. Missing ones are ignored."""

    keeps_table = True

    def __init__(self, fields: Iterable[str], name: str = "select_fields") -> None:
        self.fields = wanted = [fields] if isinstance(fields, str) else list(fields)

        def select(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            return {field: record[field] for field in wanted if field in record}

        super().__init__(name, Kind.MAP, select)


class AddFields(SimpleStage):
    """Sets fields to constants, or to what callables make of the record as it came."""

    keeps_table = True

    def __init__(self, mapping: Mapping[str, Any], name: str = "add_fields") -> None:
        self.mapping = values = field_mapping(mapping, "AddFields")
        computed = [(field, fn) for field, fn in values.items() if callable(fn)]

        async def add_later(record: Any, added: dict[Any, Any], waiting: str) -> Any:
            added[waiting] = await added[waiting]
            for field, fn in computed[computed.index((waiting, values[waiting])) + 1 :]:
                added[field] = await resolve(fn(record))
            return added

        def add(record: Any) -> Any:
            if not isinstance(record, dict):
                return record
            added = {**record, **values}
            for field, fn in computed:
                added[field] = value = fn(record)
                if AWAITABLE[type(value)]:
                    return add_later(record, added, field)
            return added

        super().__init__(name, Kind.MAP, add)
