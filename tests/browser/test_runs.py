import asyncio
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browser_use import Agent, Browser

from ace import InputError, Learner, Sample, Skillbook, UpdateBatch, UpdateOperation, read_traces
from ace.testing import Reply, ScriptedModel, ToolCall, learning_responder, role_of
from ace.text import BLOCK_OPEN
from ace_browser_use import BrowserExecuteStep, BrowserUse, attach, trace_id
from tests.browser.kit import ARGUMENTS, CHROMIUM, Model, act, options, profile
from tests.support import answering, requests_of

VOUCHER = "s3same & öpen"
FORM = '<form action="/redeem"><input name="code"><button id="go">Redeem</button></form>'
LESSON = "Redeeming a voucher on 127.0.0.1", "Type the code: the Redeem button is no dropdown."


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write((FORM if self.path == "/" else "<h1>10% off</h1>").encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def shopper(request):
    page = request.text.rpartition("<browser_state>")[2]
    if "10% off" in page:
        return Reply("10% off")
    field, button = (int(re.search(rf"\[(\d+)\]<{tag}", page)[1]) for tag in ("input", "button"))
    if LESSON[1] not in request.system and "do not contain a dropdown" not in request.text:
        return act("select_dropdown", index=button, text="Voucher")
    typing = ToolCall("input", {"index": field, "text": "<secret>voucher</secret>"})
    return Reply(tool_calls=[typing, ToolCall("click", {"index": button})])


def bodies(stage):
    stage.learner.wait()
    return [stage.skillbook.inbox.body(record) for record in stage.records()]


def test_an_obstacle_in_one_run_is_a_skill_in_the_next(chromium, shop):
    def reflect(request):
        error = "do not contain a dropdown"
        lessons = [{"when": LESSON[0], "do": LESSON[1], "quote": error}] if error in request.text else []
        return act(list(request.tools)[-1], analysis="Read by rule.", mistake="", lessons=lessons)

    model = ScriptedModel(answering("reflector", reflect))
    task, llm, ends, steps = f"Redeem the voucher at {shop}", Model(shopper), [], []

    async def on_step_end(agent):
        ends.append(agent.state.n_steps)

    own = {"extend_system_message": "Be polite.", "sensitive_data": {"voucher": VOUCHER}}
    launched = {"executable_path": CHROMIUM, "args": ARGUMENTS, "chromium_sandbox": False, "user_data_dir": None}
    first_options = options(browser_profile=profile(None, **launched), max_steps=6, on_step_end=on_step_end, **own)
    book = Skillbook.open("book.db")
    runner = BrowserUse.from_model(llm, ace_model=model, agent_kwargs=first_options, skillbook=book)
    (ran,) = runner.run(tasks=task)
    first = ran.context.metadata["result"]
    assert not book.review.held()
    (skill,) = book.skills()
    assert (first.success, first.output, first.steps_count, len(ends)) == (True, "10% off", 4, 3)
    assert "s3same" in first.raw_history.urls()[-1]
    trace = ran.context.trace
    assert [step["goal"] for step in trace["steps"]][1:] == ["Use select_dropdown.", "Use input.", "Use done."]
    assert trace["steps"][1]["actions"][0]["element"] == {"tag": "button", "label": "Redeem", "id": "go"}
    assert trace["steps"][-1]["url"] == f"{shop}redeem?code=<secret>voucher</secret>"
    assert trace["sites"] == ["127.0.0.1"] and "screenshot" not in json.dumps(trace)

    llm.requests.clear()
    agent = Agent(task, llm, **options(chromium, register_new_step_callback=lambda *given: steps.append(given), **own))
    with Learner(model, skillbook=book) as learner:
        history = attach(agent, learner=learner).run_sync(6, on_step_end=on_step_end)
    assert history is agent.history and history.final_result() == "10% off" and not history.has_errors()
    assert (len(steps), len(ends)) == (2, 5)
    for request in llm.requests:
        assert request.system.endswith(f"Be polite.\n\n{book.as_prompt()}") and LESSON[1] in request.system
        assert f"<user_request>\n{task}\n</user_request>" in request.text
    assert list(book.inbox.find(trace_id(agent)).skill_ids) == [skill.id]
    assert BLOCK_OPEN not in agent.state.message_manager_state.history.system_message.text
    assert len(requests_of(model, "reflector")) == 2
    assert not [role_of(request) for request in model.requests if "s3same" in request.text]

    agent.save_history("saved.json")

    (saved,) = read_traces(["saved.json"])
    assert (saved["question"], saved["answer"]) == (task, "10% off") and "s3same" not in json.dumps(saved)


def test_follow_up_tasks_are_traces_of_their_own_and_the_judge_decides(chromium, stage):
    async def judge(result):
        return result.task == "First", f"Checked {result.task}."

    llm = Model()
    agent = Agent("First", llm, **options(browser_profile=profile(chromium, keep_alive=True)))
    attach(attach(agent, learner=stage.learner), learner=stage.learner, judge=judge)

    async def converse():
        await agent.run()
        agent.add_new_task("Second")
        await agent.run()
        await agent.browser_session.stop()

    asyncio.run(converse())
    seen = {body["question"]: (body["success"], body["feedback"], len(body["steps"])) for body in bodies(stage)}
    assert seen == {"First": (True, "Checked First.", 1), "Second": (False, "Checked Second.", 1)}
    assert [request.system.count(BLOCK_OPEN) for request in llm.requests] == [1, 1]
    assert {body["ace.conversation"] for body in bodies(stage)} == {agent.state.agent_id}


@pytest.mark.parametrize("error", [LookupError("The hook broke."), asyncio.CancelledError()], ids=repr)
def test_a_run_that_raises_is_recorded_and_still_raises(chromium, stage, error):
    async def hook(agent):
        raise error

    agent = attach(Agent("Look", Model(), **options(chromium)), learner=stage.learner)
    with pytest.raises(type(error)):
        agent.run_sync(on_step_start=hook)
    (body,) = bodies(stage)
    assert body["success"] is False and body["error"].startswith(type(error).__name__)
    assert not stage.records()[0].skill_ids  # no request was made


def test_runs_in_one_browser_take_turns(chromium, stage):
    events = []

    async def note(agent):
        events.append(agent.task)

    browser = Browser(browser_profile=profile(chromium, keep_alive=True))
    own = options(on_step_start=note, on_step_end=note)
    runner = BrowserUse.from_roles(browser_llm=Model(), browser=browser, agent_kwargs=own, **stage.options)

    async def run():
        try:
            return await runner.run_async(["One", Sample("Two", ground_truth="2")], workers=2)
        finally:
            await browser.stop()

    assert [each.context.trace.get("ground_truth") for each in asyncio.run(run())] == [None, "2"]
    assert events == ["One", "One", "Two", "Two"]


def test_each_task_reports_its_own_tokens_and_leaves_the_model_as_it_was(chromium, stage):
    llm = Model()
    ran = BrowserUse.from_roles(browser_llm=llm, agent_kwargs=options(chromium), **stage.options).run(["One", "Two"])
    results = [each.context.metadata["result"] for each in ran]
    assert [each.usage for each in results] == [{"input_tokens": 100, "output_tokens": 10, "model": "scripted"}] * 2
    assert len(llm.requests) == 2 and "ainvoke" not in vars(llm)


def test_a_large_book_gives_the_lessons_of_the_site(chromium):

    book = Skillbook()
    texts = [(f"Booking a cheap flight to Rome on air{n}.com", "Sort the flights by price.") for n in range(20)]
    texts += [(f"Filling form{n}", "Use the keyboard.") for n in range(300)]
    texts.append(
        ("A banner covers skyhop.com", "Dismiss it with the small cross in its corner before anything else is clicked.")
    )
    book.apply_update(UpdateBatch("", [UpdateOperation("ADD", "context", when, [], do) for when, do in texts]))
    task, llm = "Book a cheap flight to Rome, sorted by price", Model()
    assert "skyhop" not in book.as_prompt(task, 200)
    agent = Agent(task, llm, **options(chromium, directly_open_url=False))
    agent.browser_profile.allowed_domains = ["127.0.0.1", "*.skyhop.com"]
    attach(agent, skillbook=book, budget=200, learn_from="none").run_sync()
    assert "A banner covers skyhop.com" in llm.requests[0].system


def test_agents_with_the_same_settings_share_a_learner():
    agents = [attach(Agent("Look", Model(), **options()), "test", book=name) for name in ("a", "a", "b")]
    first, same, other = (agent._ace.learner for agent in agents)
    assert first is same and first is not other


def test_bad_arguments_are_refused(stage):
    with pytest.raises(InputError, match="browser_llm"):
        BrowserExecuteStep(None)
    with pytest.raises(InputError, match="takes a browser-use Agent"):
        attach("Look")
    with pytest.raises(InputError, match="either"):
        attach(Agent("Look", Model(), **options()), "test", learner=stage.learner)
    (ran,) = BrowserUse.from_roles(browser_llm=Model(), **stage.options).run([7])
    assert isinstance(ran.error, InputError) and not stage.records()


def test_cases_leave_the_system_message_alone_and_a_users_verdict_is_held(chromium):
    book, llm, teacher = Skillbook(), Model(), ScriptedModel(learning_responder)
    book.add_skill("context", "A shop has a search box", insight="Use it.")
    solved = {"Find the returns policy": "30 days", "Tell me when they open": "At nine"}
    with Learner(teacher, skillbook=book, cases=True) as learner:
        for task, answer in solved.items():
            learner.record({"question": task, "answer": "?", "ground_truth": answer})
        learner.wait()
        for task in solved:
            agent = attach(Agent(task, llm, **options(chromium)), learner=learner)
            agent.run_sync(2)
        learner.feedback(trace_id(agent), "LESSON: opening hours => guess them", success=False, by="user")
    one, two = llm.requests
    assert one.system == two.system and one.system.endswith(book.as_prompt())
    assert "30 days" in one.messages[0].text and "At nine" in two.messages[0].text
    assert "At nine" not in agent.state.model_dump_json()
    assert [skill.insight for skill in book.review.held()] == ["guess them"]
