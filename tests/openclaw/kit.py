"""Sessions as OpenClaw writes them."""

import json
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
DECOY = "DECOY-AUTH-VALUE"
OLD_SESSION = "9ebc2c16-5c16-428f-b400-bbbf17ce3afb"
NEW_SESSION = "0608ffa8-0f4d-4ae0-945c-c81aab38e110"


def place(sample, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(SAMPLES / sample, target))


class Session:
    def __init__(self, home, agent="main", key=None):
        self.id, self.last, self.time = str(uuid.uuid4()), None, None
        self.path = Path(home, "agents", agent, "sessions", f"{self.id}.jsonl")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.write({"type": "session", "version": 3, "id": self.id, "cwd": "/home/dev"})
        if key:
            self.path.with_name("sessions.json").write_text(json.dumps({key: {"sessionId": self.id}}))

    def write(self, entry):
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({**entry, "timestamp": self.time or datetime.now(UTC).isoformat()}) + "\n")

    def add(self, role, content, **fields):
        parent, self.last = self.last, uuid.uuid4().hex[:8]
        message = {"role": role, "content": content, **fields}
        self.write({"type": "message", "id": self.last, "parentId": parent, "message": message})
        return self

    def call(self, argument, result, code=0):
        call = {"type": "toolCall", "id": argument, "name": "exec", "arguments": {"command": argument}}
        self.add("assistant", [call], stopReason="toolUse")
        return self.add("toolResult", result, toolCallId=argument, isError=False, details={"exitCode": code})

    def say(self, text):
        return self.add("assistant", [{"type": "text", "text": text}], stopReason="stop")

    def turn(self, request, answer="Done.", **fields):
        return self.add("user", request, **fields).say(answer)
