"""These tests run the server, mostly as a real process on loopback."""

import asyncio
import json
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

import tmcli
from tests.helpers.server import ask, serving
from tmcli.inference.load import ModelInfo, Predictor
from tmcli.inference.server.app import application
from tmcli.settings.inference import ServeSettings


@pytest.fixture(scope="module")
def url(trained):
    options = ["--max-body", 5000, "--max-inputs", 8, "--allow-host", "Proxy.example"]
    with serving(trained("svm", "news"), *options) as address:
        yield address


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        ({"Host": "other.example:8000"}, "other.example"),
        ({"Host": "localhost.other.example"}, "localhost.other.example"),
        ({"Origin": "http://other.example"}, "other.example"),
        ({"Origin": "null"}, "NAME"),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "proxy.example", "Origin": "https://proxy.example"}, None),
    ],
)
def test_on_loopback_only_this_machines_names_and_a_proxys_are_answered(url, headers, refused):
    for route, body in (("predict", {"inputs": "A goal."}), ("health", None)):
        status, answer = ask(f"{url}/{route}", body, **headers)
        assert status == (403 if refused else 200)
        assert not refused or answer["detail"].endswith(f"--allow-host {refused}")


def test_with_no_option_a_foreign_host_is_refused(trained):
    with serving(trained("svm", "news")) as address:
        assert ask(f"{address}/predict", {"inputs": "A goal."}, Host="proxy.example")[0] == 403


def test_each_of_many_clients_gets_what_predict_writes(trained, url):
    questions = [
        [f"The team won {n} games.", f"Bank {n} cut rates \0 東京"][: 1 + n % 2] for n in range(96)
    ]
    with ThreadPoolExecutor(32) as clients:
        answers = [*clients.map(lambda texts: ask(f"{url}/predict", {"inputs": texts}), questions)]
    model = tmcli.load(trained("svm", "news"))
    assert answers == [(200, model.predict(texts)) for texts in questions]
    assert ask(f"{url}/predict", {"inputs": "A goal", "top_k": 2})[1] == model.predict("A goal", 2)
    assert url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "body is empty"),
        (b"{", 422, "Invalid JSON"),
        (b'{"inputs": "\xff"}', 422, "Invalid JSON"),
        (b'{"inputs": "\\ud800"}', 422, "Invalid JSON"),
        pytest.param(b"[" * 4000, 422, "Invalid JSON", id="deep"),
        (b'["a"]', 422, "should be an object"),
        ({}, 422, "inputs: Field required"),
        ({"inputs": "a", "topk": 1}, 422, "topk"),
        ({"inputs": "a", "top_k": 0}, 422, "top_k"),
        ({"inputs": None}, 422, "neither a text, a list"),
        ({"inputs": ["a", 3]}, 422, "Input 1 is not a text"),
        ({"inputs": []}, 422, "empty list"),
        ({"inputs": " "}, 422, "are empty"),
        ({"inputs": ["a", []]}, 422, "from 0: 1"),
        ({"inputs": ["a"] * 9}, 413, "--max-inputs"),
        ({"inputs": "a" * 5000}, 413, "--max-body"),
    ],
)
def test_a_bad_request_is_answered_with_its_cause(url, body, status, cause):
    code, answer = ask(f"{url}/predict", body)
    assert code == status
    assert cause in answer["detail"]


def test_a_body_of_no_stated_length_is_limited_too(url):
    assert ask(f"{url}/predict", iter([b" " * 3000, b" " * 3000]))[0] == 413


def test_it_states_its_limits(url):
    assert ask(f"{url}/health")[1]["limits"] == {"max_body": 5000, "max_inputs": 8, "max_queue": 64}
    described = ask(f"{url}/openapi.json")[1]["paths"]["/predict"]["post"]
    assert "5,000 bytes" in described["responses"]["413"]["description"]


@pytest.mark.parametrize(
    ("method", "data"),
    [
        ("svm", "news"),
        ("crf", "ner"),
        ("svm", "reviews"),
        ("svm", "pairs"),
        ("overlap", "questions"),
        ("copy", "translation"),
        ("svm", "prices"),
    ],
)
def test_the_schemas_example_works_and_its_reply_is_described(trained, method, data):
    client = TestClient(
        application(tmcli.load(trained(method, data)), ServeSettings(model=""), None, 1)
    )
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    request = operation["requestBody"]["content"]["application/json"]
    reply = operation["responses"]["200"]["content"]["application/json"]
    (record,) = client.post("/predict", json=request["example"]).json()
    # FastAPI leaves nulls out of the schema.
    assert [{key: value for key, value in record.items() if value is not None}] == reply["example"]
    assert record.keys() == reply["schema"]["items"]["properties"].keys() - {"id"}
    with_top_k = client.post("/predict", json=request["example"] | {"top_k": 1})
    assert ("top_k" in request["schema"]["properties"]) == (with_top_k.status_code == 200)


def test_the_model_and_its_labels_are_behind_the_token(trained):
    client = TestClient(
        application(tmcli.load(trained("svm", "news")), ServeSettings(model=""), "secret", 1)
    )
    assert all("Sports" not in client.get(route).text for route in ("/health", "/openapi.json"))
    health = client.get("/health", headers={"Authorization": "Bearer secret"}).json()
    assert (health["model"], health["labels"][2]) == ("svm-news", "Sports")


def test_a_full_queue_answers_503_and_recovers(trained):
    entered, released = threading.Event(), threading.Event()

    def predict(texts, top_k):
        entered.set()
        released.wait(60)
        return [{"text": texts[0]}]

    slow = tmcli.load(trained("svm", "news"))
    app = application(slow, ServeSettings(model="slow", max_queue=1), None, 1)
    slow.predict = predict
    with TestClient(app) as client, ThreadPoolExecutor() as threads:
        first = threads.submit(client.post, "/predict", json={"inputs": "a"})
        entered.wait(60)
        refused, health = client.post("/predict", json={"inputs": "b"}), client.get("/health")
        released.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert health.json()["queue"] == 1
        assert first.result().json() == [{"text": "a"}]
        assert client.post("/predict", json={"inputs": "c"}).json() == [{"text": "c"}]


def test_a_truncated_text_is_reported_in_a_header(trained):
    settings = ServeSettings(model=str(trained("finetune", "news")), long="truncate")
    predictor = Predictor(ModelInfo.find(settings.model, trusted=False), settings)
    app = application(predictor, settings, None, 1)
    long, short = (TestClient(app).post("/predict", json={"inputs": "a " * n}) for n in (900, 3))
    assert "1 of 1 texts (100.0%) are longer than" in long.headers["X-Tmcli-Warning"]
    assert "X-Tmcli-Warning" not in short.headers


def test_a_token_guards_predictions(trained):
    with serving(trained("crf", "ner"), TMCLI_TOKEN="right") as url:
        question = {"inputs": [["Ingrid", "Solberg", "left"]]}
        offers = [{}, *({"Authorization": f"Bearer {t}"} for t in ("wrong", "\xe9", "right"))]
        assert [ask(f"{url}/predict", question, **h)[0] for h in offers] == [401, 401, 401, 200]
        assert ask(f"{url}/predict", question | {"top_k": 2}, **offers[-1])[0] == 422
        assert ask(f"{url}/health")[0] == 200


def test_it_does_not_start_on_a_taken_port_or_an_empty_token(cli, trained, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["serve", trained("svm", "news"), "--port", taken.getsockname()[1]]
        assert "another --port" in cli(*command, status=2).err
        monkeypatch.setenv("TMCLI_TOKEN", "")
        assert "TMCLI_TOKEN is empty" in cli(*command, status=2).err


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_shows_an_answer_and_fetches_nothing_else(trained):
    from playwright.sync_api import sync_playwright

    text, fetched = "😀 <img src=x> Ingrid Solberg flew to Norway.", []
    with serving(trained("crf", "ner")) as url, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url)
        page.fill("#text", text)
        page.click("button")
        page.wait_for_selector("mark")
        page.evaluate("document.querySelectorAll('mark small').forEach((label) => label.remove())")
        assert page.inner_text("#answer").replace(" ", "") == text.replace(" ", "")
        page.fill("#text", "it rains")
        page.click("button")
        page.get_by_text("No entities were found").wait_for()
    assert set(fetched) == {f"{url}/", f"{url}/health", f"{url}/predict"}


@pytest.mark.parametrize(("method", "data"), [("svm", "pairs"), ("overlap", "questions")])
def test_two_texts_are_sent_as_a_list(trained, method, data):
    model, pair = tmcli.load(trained(method, data)), ["Who sold it?", "A nurse sold it."]
    client = TestClient(application(model, ServeSettings(model=""), None, 1))
    assert client.post("/predict", json={"inputs": [pair]}).json() == model.predict([pair])
    for inputs in ("alone", pair, [[*pair, "third"]], [[pair[0], " "]]):
        assert client.post("/predict", json={"inputs": inputs}).status_code == 422


def test_a_reply_with_too_many_candidates_is_refused(bert):
    app = application(tmcli.load(bert), ServeSettings(model="", max_candidates=100), None, 1)
    replies = [
        TestClient(app).post("/predict", json={"inputs": ["[MASK] " * 10] * count, "top_k": 5})
        for count in (2, 3)
    ]
    assert [reply.status_code for reply in replies] == [200, 413]


def test_the_work_of_a_client_that_has_left_is_dropped(trained):
    predictor = tmcli.load(trained("svm", "news"))
    app = application(predictor, ServeSettings(model=""), None, 1)
    has_left, predicted = threading.Event(), []

    def predict(texts, top_k):
        has_left.wait(60)
        predicted.extend(texts)
        return [{} for _ in texts]

    predictor.predict = predict
    body = json.dumps({"inputs": ["word " * 500] * 256}).encode()
    messages = [{"type": "http.request", "body": body}]

    async def receive():
        if messages:
            return messages.pop()
        asyncio.get_running_loop().call_soon(has_left.set)
        return {"type": "http.disconnect"}

    async def send(message):
        pass

    request = {"type": "http", "method": "POST", "path": "/predict", "query_string": b""}
    headers = [(b"host", b"127.0.0.1"), (b"content-type", b"application/json")]
    asyncio.run(app(request | {"headers": headers}, receive, send))
    assert has_left.is_set()
    assert len(predicted) < 256
