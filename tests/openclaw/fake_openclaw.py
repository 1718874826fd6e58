"""Stands in for `openclaw agent`: asks the model at FAKE_MODEL_URL, runs its tool calls, and writes the session."""

import argparse
import json
import os
import runpy
import sys
import urllib.error
import urllib.request
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("command", choices=["agent"])
for option in ("--agent", "--session-key", "--message-file", "--timeout"):
    parser.add_argument(option, required=True)
parser.add_argument("--json", action="store_true", required=True)
parser.add_argument("--local", action="store_true")
options = parser.parse_args()

Session = runpy.run_path(str(Path(__file__).with_name("kit.py")))["Session"]
session = Session(os.environ["OPENCLAW_STATE_DIR"], options.agent, options.session_key)
text = Path(options.message_file).read_text(encoding="utf-8")
session.add("user", text)
messages = [{"role": "user", "content": text}]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    body = json.dumps({"model": "mock", "messages": messages}).encode()
    try:
        with opener.open(f"{os.environ['FAKE_MODEL_URL']}/chat/completions", body) as response:
            message = json.load(response)["choices"][0]["message"]
    except urllib.error.HTTPError as error:
        session.add("assistant", [], stopReason="error", errorMessage=error.read().decode())
        print(json.dumps({"ok": False, "error": {"type": "cli_error", "message": "LLM request failed."}}))
        sys.exit(1)
    if not message.get("tool_calls"):
        break
    call = message["tool_calls"][0]
    use = json.loads(call["function"]["arguments"])
    session.call(use["command"], use["prints"], use["exits"])
    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": use["prints"]}]

session.say(message["content"])
meta = {"finalAssistantVisibleText": message["content"], "stopReason": "stop", "agentMeta": {"sessionId": session.id}}
result = {"payloads": [{"text": message["content"]}], "meta": meta}
print("[plugins] loaded")
print(json.dumps(result if options.local else {"runId": "1", "status": "ok", "result": result}, indent=2))
