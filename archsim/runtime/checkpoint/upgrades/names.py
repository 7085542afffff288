"""Version 1 numbered an object's tables of counters and a program's arrays, and listed a Packet's fields in order."""

import re

from archsim.runtime.checkpoint.manifest import Arrays, Json

_RECORD_FIELDS = {
    "Packet": ("address", "size", "command", "tag", "account", "pc", "thread"),
    "Wire": ("port", "position"),
}


def key_by_name(manifest: Json, arrays: Arrays) -> None:
    """Sets the numbered parts apart from the named ones, and marks what version 1 did not record as unknown."""
    manifest["software"] = None
    manifest["users_code"] = None
    manifest["statistics"].setdefault("checked", False)
    manifest.setdefault("timing", {})
    manifest.setdefault("retimed_at", None)
    for path, saved in manifest["objects"].items():
        saved["counters"] = _take_numbered(saved["arrays"], "counters")
        saved["attributes"] = {name: _name_fields(value) for name, value in saved["attributes"].items()}
        if "_layout of arrays" in manifest["structure"][path]:  # It runs a program.
            saved["unnamed_arrays"] = _take_numbered(saved["arrays"], "array")
            manifest["structure"][path]["_order of arrays"] = None


def _take_numbered(keys: dict[str, str], stem: str) -> list[str]:
    """Removes the entries such as array0 and array1, and returns their keys in order."""
    return [keys.pop(name) for name in list(keys) if re.fullmatch(rf"{stem}\d+", name)]


def _name_fields(value: Json) -> Json:
    """Returns an encoded value with the fields of each Packet and Wire under their names."""
    if isinstance(value, list):
        return [_name_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = _name_fields(content)
    if kind in _RECORD_FIELDS:
        content = dict(zip(_RECORD_FIELDS[kind], content, strict=True))
    return {kind: content}
