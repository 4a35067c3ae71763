"""The cache behind rate limits and notices. While Redis is down, each process counts for itself."""

from collections.abc import Callable
from typing import Any

from django.core.cache.backends.locmem import LocMemCache
from django.core.cache.backends.redis import RedisCache, RedisSerializer
from msgspec import json
from redis import RedisError

_stand_in = LocMemCache("without-redis", {})


class PlainData(RedisSerializer):
    """Django's own unpickles, which would let whoever can write to Redis run code here."""

    def dumps(self, obj: Any) -> Any:
        return json.encode(obj)

    def loads(self, data: Any) -> Any:
        return json.decode(data)


def _forgiving(method: str) -> Callable[..., Any]:
    def call(cache: RedisCache, *arguments: Any, **options: Any) -> Any:
        try:
            return getattr(RedisCache, method)(cache, *arguments, **options)
        except RedisError:
            return getattr(_stand_in, method)(*arguments, **options)

    return call


class SharedCache(RedisCache):
    add, get, set, incr, delete = map(_forgiving, ("add", "get", "set", "incr", "delete"))
