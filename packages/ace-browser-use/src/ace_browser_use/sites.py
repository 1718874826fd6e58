"""Which sites a run is about."""

import re
from collections.abc import Iterable

_URL_HOST = re.compile(r"\bhttps?://(?:[^\s/?#@]{0,200}@)?(?:\*\.)?([\w.-]+)", re.IGNORECASE)
_BARE_HOST = re.compile(r"(?<![\w@/.-])(?:\*\.)?((?:[\w-]{1,63}\.){1,6}[^\W\d_]{2,24})(?![\w@-])")
_MAX_SITES = 5


def hosts_in(texts: Iterable[str], *, bare: bool = False) -> list[str]:
    """The hosts of the URLs in `texts`, each once and without `www.`. With `bare`, also names like `example.com`."""
    patterns = (_URL_HOST, _BARE_HOST) if bare else (_URL_HOST,)
    hosts = (host for text in texts for pattern in patterns for host in pattern.findall(text))
    return list(dict.fromkeys(host.lower().removeprefix("www.").rstrip(".") for host in hosts))


def skill_query(task: str, places: Iterable[str]) -> str:
    """What to choose skills by. Search weighs a word by its count, so the sites are repeated to outweigh the task."""
    sites = hosts_in([task, *places], bare=True)[:_MAX_SITES]
    return " ".join([task, *sites * min(len(task.split()), 30)])
