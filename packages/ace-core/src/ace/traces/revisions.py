"""What a later export adds to a run that is stored already."""

from ace.traces.formats.messages import blocks_of
from ace.traces.model import COMMENTS, SCORES
from ace.traces.plain import Json


def with_news(stored: Json, new: Json) -> Json:
    """The fuller of the two conversations, with the scores and comments of both. None if `new` adds nothing.

    So an export that overlaps, is cut short or has lost a score never takes anything from a run.
    """
    if not isinstance(stored, dict) or not isinstance(new, dict):
        return None
    is_fuller = len(blocks_of(new.get("events", []))) > len(blocks_of(stored.get("events", [])))
    judged = {key: _united(stored.get(key), new.get(key)) for key in (SCORES, COMMENTS, "ground_truth")}
    judged = {key: value for key, value in judged.items() if value is not None}
    if not is_fuller and all(value == stored.get(key) for key, value in judged.items()):
        return None
    outcome = {"success": new["success"]} if "success" in new else {}
    return (stored | new if is_fuller else stored | outcome) | judged


def _united(old: Json, new: Json) -> Json:
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _united(old.get(key), new.get(key)) for key in old | new}
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *(item for item in new if item not in old)]
    return old if new is None else new
