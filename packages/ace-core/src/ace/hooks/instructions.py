"""Leaving out the skills that an agent already gets from a file such as AGENTS.md. Standard library only."""

from pathlib import Path

from ace.hooks.host import HookedHost

_ENTRY, _BEGIN, _END = "\n- [", "<!-- ace:begin", "\n</ace-skillbook>"


def without_repeats(block: str, host: HookedHost, folder: str) -> str:
    """`block` without the skills that the checkout's instructions have in the same words.

    It still names that file, in case the agent's version or settings keep it from being read.
    """
    start = Path(folder)
    checkout = next((each for each in (start, *start.parents) if (each / ".git").exists()), start)
    try:
        if not block or not (file := host.instructions(checkout)):
            return block
        _, shared = _parts(file.read_text("utf-8", errors="replace").partition(_BEGIN)[2])
    except OSError:
        return block
    head, entries = _parts(block)
    known = {words for _, _, words in shared}
    new = [_ENTRY + "".join(entry) for entry in entries if entry[2] not in known]
    # With inherited skills, the order in one block says which lesson wins.
    if len(new) == len(entries) or any("/" in skill_id for skill_id, _, _ in entries):
        return block
    return f"{head} More are in the project's {file.name}: read them there if you have not.{''.join(new)}{_END}"


def _parts(block: str) -> tuple[str, list[tuple[str, str, str]]]:
    """What comes before a block's skills, and each skill's line, cut after its id."""
    head, *entries = block.partition(_END)[0].split(_ENTRY)
    return head, [entry.partition("] ") for entry in entries]
