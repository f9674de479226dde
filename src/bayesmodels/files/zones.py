"""Naming time zones so that they mean the same on any machine, which `str(zone)` does not."""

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
    """Return a zone's name in the IANA database or, for a fixed offset, its seconds and name."""
    if isinstance(zone, datetime.timezone) and zone is not datetime.UTC:
        offset = zone.utcoffset(None)
        has_own_name = zone.tzname(None) != datetime.timezone(offset).tzname(None)
        return [offset.total_seconds(), zone.tzname(None) if has_own_name else None]
    if _lookup(str(zone)) is None:
        raise StorageError(
            f"The time zone {zone!r} has no name to be saved by. Give the times one that has, as "
            "in tz_convert('Europe/London')."
        )
    dateutil_file = _DATEUTIL_FILE.fullmatch(str(zone))
    return f"dateutil/{dateutil_file[1]}" if dateutil_file else str(zone)


def named_zone(name: str | list[Any]) -> datetime.tzinfo:
    """Return the zone that `zone_name` named. It also reads `str(zone)`, as format 1 wrote."""
    if not isinstance(name, str):
        seconds, label = name
        offset = datetime.timedelta(seconds=seconds)
        return datetime.timezone(offset) if label is None else datetime.timezone(offset, label)
    if (zone := _lookup(name)) is None:
        raise _unknown(name)
    return zone


def format_1_zone(name: str) -> datetime.tzinfo:
    """Return a zone of format 1, which lost the offset of any fixed zone that a user had named."""
    if "/" in name or _lookup(name) is not None:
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
    """Return whether a name is an offset or an IANA zone. Any other might be a path to open."""
    is_offset = re.fullmatch(r"UTC|(UTC)?[-+]\d\d:\d\d", name) is not None
    return is_offset or name.removeprefix("dateutil/") in _iana_names()


@cache
def _iana_names() -> set[str]:
    return zoneinfo.available_timezones()


def _lookup(name: str) -> datetime.tzinfo | None:
    """Return the zone of this name, or None if it is not known here."""
    from dateutil import tz

    if match := _OFFSET.fullmatch(name):
        return tz.tzoffset(None, int(match["seconds"] or 60 * int(match["minutes"])))
    if name in ("tzutc()", "tzlocal()"):
        return tz.tzutc() if name == "tzutc()" else tz.tzlocal()
    if match := _DATEUTIL_FILE.fullmatch(name):
        name = f"dateutil/{match[1]}"
    if not _is_listed(name):
        return None
    try:
        return pd.Timestamp(0, tz=name).tz
    except (LookupError, ValueError, OSError):
        return None
