"""Time zones by names that mean the same on any machine. `str(zone)` is no such name."""

import datetime
import re
import zoneinfo
from functools import cache
from typing import Any

import pandas as pd

from bayesmodels.errors import DataWarning, StorageError, warn

_KEY = r"[\w+-]+(?:/[\w+-]+)*"
_DATEUTIL_FILE = re.compile(rf"tzfile\('(?:.*zoneinfo[^/]*/)?({_KEY})'\)")
_OFFSET = re.compile(r"tzoffset\(.*, (?P<seconds>-?\d+)\)|pytz\.FixedOffset\((?P<minutes>-?\d+)\)")


def zone_name(zone: datetime.tzinfo) -> str | list[Any]:
    """A name in the IANA database or, for a fixed offset, its seconds and its name."""
    if isinstance(zone, datetime.timezone) and zone is not datetime.UTC:
        offset = zone.utcoffset(None)
        own = zone.tzname(None) != datetime.timezone(offset).tzname(None)
        return [offset.total_seconds(), zone.tzname(None) if own else None]
    if _known(str(zone)) is None:
        raise StorageError(
            f"The time zone {zone!r} has no name to be saved by. Give the times one that has, as "
            "in tz_convert('Europe/London')."
        )
    found = _DATEUTIL_FILE.fullmatch(str(zone))
    return f"dateutil/{found[1]}" if found else str(zone)


def named_zone(name: str | list[Any]) -> Any:
    """The inverse of `zone_name`, which also reads `str(zone)`."""
    if not isinstance(name, str):
        seconds, own = name
        return datetime.timezone(datetime.timedelta(seconds=seconds), *[own] * (own is not None))
    if (zone := _known(name)) is None:
        raise _unknown(name)
    return zone


def format_1_zone(name: str) -> Any:
    """Format 1 kept only the name that a user gave to a fixed offset, and so lost the offset."""
    if "/" in name or _known(name) is not None:
        return named_zone(name)
    warn(f"The time zone {name!r:.60} is not known here, so times are in UTC.", DataWarning)
    return datetime.UTC


def require_known_zone(name: str) -> None:
    """Refuse a name that pandas is about to read, unless it is listed or spells an offset."""
    if not _is_listed(name):
        raise _unknown(name)


def _unknown(name: str) -> StorageError:
    return StorageError(
        f"The file has times in the zone {name!r:.60}, which is not known here. If it is a real "
        "one, upgrade the tzdata package."
    )


def _is_listed(name: str) -> bool:
    """Any other name might be a path, which dateutil would open."""
    is_offset = re.fullmatch(r"UTC|(UTC)?[-+]\d\d:\d\d", name) is not None
    return is_offset or name.removeprefix("dateutil/") in _iana_names()


@cache
def _iana_names() -> set[str]:
    return zoneinfo.available_timezones()


def _known(name: str) -> Any:
    from dateutil import tz

    if found := _OFFSET.fullmatch(name):
        return tz.tzoffset(None, int(found["seconds"] or 60 * int(found["minutes"])))
    if name in ("tzutc()", "tzlocal()"):
        return tz.tzutc() if name == "tzutc()" else tz.tzlocal()
    if found := _DATEUTIL_FILE.fullmatch(name):
        name = f"dateutil/{found[1]}"
    if not _is_listed(name):
        return None
    try:
        return pd.Timestamp(0, tz=name).tz
    except (LookupError, ValueError, OSError):
        return None
