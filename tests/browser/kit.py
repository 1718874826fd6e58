"""A real Chromium that reaches only loopback, and a stand-in for the agent's model."""

import contextlib
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from browser_use import ActionResult, BrowserProfile, Tools
from browser_use.llm.views import ChatInvokeCompletion, ChatInvokeUsage

from ace.testing.wire import Message, Reply, Request, ToolCall

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# A launched browser opens its new-tab page, and browser-use can hang if it has to close that.
ALLOWED = ["127.0.0.1", "chrome://new-tab-page-third-party"]
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def running_chromium():
    """Gives the address to connect to."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        own = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-port=0"]
        command = [CHROMIUM, *ARGUMENTS, *own, f"--user-data-dir={folder}", "about:blank"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                port, deadline = Path(folder, "DevToolsActivePort"), time.monotonic() + 90
                while not (port.exists() and port.read_text()):
                    assert process.poll() is None and time.monotonic() < deadline, "Chromium did not start."
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{port.read_text().split()[0]}"
            finally:
                process.terminate()


def profile(address, **more):
    waits = {"minimum_wait_page_load_time": 0, "wait_for_network_idle_page_load_time": 0, "wait_between_actions": 0}
    quiet = {"headless": True, "enable_default_extensions": False, "highlight_elements": False}
    return BrowserProfile(cdp_url=address, allowed_domains=ALLOWED, **waits, **quiet, **more)


def options(address=None, **more):
    fixed = {"use_judge": False, "use_vision": False, "enable_signal_handler": False}
    return {"browser_profile": profile(address), "final_response_after_failure": False, **fixed, **more}


def act(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


class Model:
    """Turns a responder's tool calls into actions, and its text into `done`."""

    model = name = model_name = provider = "scripted"
    _verified_api_keys = True

    def __init__(self, respond=lambda request: Reply("Done.")):
        self.respond = respond
        self.requests = []

    async def ainvoke(self, messages, output_format=None, **kwargs):
        request = Request(system=messages[0].text, messages=[Message("user", each.text) for each in messages[1:]])
        self.requests.append(request)
        reply = self.respond(request)
        if reply.status != 200:
            raise RuntimeError(reply.text)
        calls = reply.tool_calls or [ToolCall("done", {"text": reply.text, "success": True})]
        said = {"evaluation_previous_goal": "Fine.", "memory": "", "next_goal": f"Use {calls[0].name}."}
        output = output_format.model_validate({**said, "action": [{call.name: call.arguments} for call in calls]})
        unknown = dict.fromkeys(("prompt_cached_tokens", "prompt_cache_creation_tokens", "prompt_image_tokens"))
        usage = ChatInvokeUsage(prompt_tokens=100, completion_tokens=10, total_tokens=110, **unknown)
        return ChatInvokeCompletion(completion=output, usage=usage)


def tools_of(stage):
    tools = Tools()

    @tools.action("Look a key up.")
    async def look_up(key: str):
        return ActionResult(long_term_memory=stage.look_up(key))

    return tools
