"""Bulk writes in which one row that PostgreSQL would refuse does not stop the others."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.db import connection, models, transaction

Row = TypeVar("Row", bound=models.Model)

_LARGEST_INTEGER = 2**31 - 1


def upsert(model: type[Row], rows: Sequence[Row], only: Sequence[str] = ()) -> None:
    """`only` names the fields that change in a row that exists."""
    fields = model._meta.fields
    model._default_manager.bulk_create(
        map(storable, rows),
        update_conflicts=True,
        unique_fields=[field.name for field in fields if field.primary_key],
        update_fields=only or [field.name for field in fields if not field.primary_key],
    )


def upsert_values(
    model: type[Row], rows: Sequence[Sequence[Any]], only: Sequence[str] = ()
) -> None:
    """`upsert`, for tuples of text and floats in the order of the model's fields.

    It is for the largest tables, where building model instances would be most of the cost.
    """
    if not rows:
        return
    fields, quote = model._meta.fields, connection.ops.quote_name
    changing = map(quote, only or [field.attname for field in fields if not field.primary_key])
    statement = (
        f"INSERT INTO {quote(model._meta.db_table)} "
        f"({', '.join(quote(field.attname) for field in fields)}) "
        f"VALUES ({', '.join(['%s'] * len(fields))}) "
        f"ON CONFLICT ({quote(model._meta.pk.attname)}) "
        f"DO UPDATE SET {', '.join(f'{name} = EXCLUDED.{name}' for name in changing)}"
    )
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(statement, [tuple(map(fitted, fields, row)) for row in rows])


def storable(row: Row) -> Row:
    """Text is cut to its column and loses its NULs, and numbers are kept within theirs."""
    for field in row._meta.fields:
        if value := getattr(row, field.attname):
            setattr(row, field.attname, fitted(field, value))
    return row


def fitted(field: Any, value: Any) -> Any:
    if type(field) is models.IntegerField:
        return max(-_LARGEST_INTEGER - 1, min(value, _LARGEST_INTEGER))
    return plain(value[: field.max_length] if isinstance(value, str) else value)


def plain(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value
