"""What agents and retrieval apps ask of the mock, through the official clients."""

import json
import math
import subprocess
import time
from datetime import datetime
from pathlib import Path

import anthropic
import jsonschema
import ollama
import openai
import pytest
from google import genai
from pydantic import BaseModel, Field
from tokenpace.emulator.timing.emulation import sample_text
from tokenpace.emulator.turns.script import Script

from tokenpace import Profile

HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FLAT = [{"type": "function", "name": name, "parameters": SCHEMA, "strict": False} for name in ("first", "second")]
NESTED = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("first", "second")]
PROSE = sample_text("prose")
THINKER = Profile(ttft_ms=0, tokens_per_s=20_000, thinking_tokens=3)


class Rating(BaseModel):
    stars: int = Field(ge=3, le=5)
    tags: list[str] = Field(min_length=2)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sun in {city}"


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def gpt(server):
    return openai.OpenAI(base_url=server.base_url, api_key="any", max_retries=0, _strict_response_validation=True)


def chat_loop(gpt, after_result=(), **options):
    """The calls of each turn, until the mock answers."""
    messages, turns = list(HI), []
    while (
        message := gpt.chat.completions.create(model="m", messages=messages, **options).choices[0].message
    ).tool_calls:
        turns.append([(call.type, getattr(call, call.type).name) for call in message.tool_calls])
        results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in message.tool_calls]
        messages += [message, *results, *after_result]
        assert len(turns) < 5
    return turns


def responses_loop(gpt, **options):
    """It sends only what is new, and names the rest."""
    turns, response = [], gpt.responses.create(model="m", input="Hi", **options)
    while not response.output_text:
        [call] = response.output
        turns.append((call.type, call.name))
        result = {"type": f"{call.type}_output", "call_id": call.call_id, "output": "ok"}
        response = gpt.responses.create(model="m", input=[result], previous_response_id=response.id, **options)
        assert len(turns) < 5
    return turns


def test_allowed_tools_call_the_one_that_is_allowed_and_then_answer(gpt):
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "second"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    assert chat_loop(gpt, tools=NESTED, tool_choice=choice) == [[("function", "second")]]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "second"}]}
    assert responses_loop(gpt, tools=FLAT, tool_choice=choice) == [("function_call", "second")]


BOUNDED = {
    "definitions": {"Shelf": {"type": "object", "properties": {"row": {"minimum": 40}}, "required": ["row"]}},
    "type": "object",
    "properties": {
        "shelf": {"$ref": "#/definitions/Shelf"},
        "cover": {"anyOf": [{"enum": ["cloth", "paper"]}, {"type": "null"}]},
        "title": {"type": "string", "minLength": 20},
        "authors": {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        "copies": {"type": "integer", "exclusiveMinimum": 6},
        "fine": {"type": "number", "maximum": 0.5},
        **{name: {"type": "string", "format": name} for name in ("date", "date-time", "email", "uuid")},
    },
    "additionalProperties": False,
}
BOUNDED["required"] = list(BOUNDED["properties"])


def test_a_calls_arguments_meet_their_bounds_formats_and_references_in_each_api(server, gpt):
    lend = {"name": "lend", "parameters": BOUNDED}
    tools = [{"type": "function", "function": lend}]
    [choice] = gpt.chat.completions.create(model="m", messages=HI, tools=tools, tool_choice="required").choices
    response = gpt.responses.create(model="m", input="Hi", tools=[{"type": "function", "strict": False, **lend}])
    message = anthropic.Anthropic(base_url=server.url, api_key="any").messages.create(
        model="m", messages=HI, max_tokens=900, tools=[{"name": "lend", "input_schema": BOUNDED}]
    )
    assert (choice.finish_reason, response.status, message.stop_reason) == ("tool_calls", "completed", "tool_use")
    texts = [choice.message.tool_calls[0].function.arguments, response.output[0].arguments]
    for arguments in [*map(json.loads, texts), message.content[0].input]:
        jsonschema.validate(arguments, BOUNDED, format_checker=jsonschema.FormatChecker())
        assert datetime.fromisoformat(arguments["date-time"]).tzinfo


@pytest.mark.parametrize(("exact", "limit", "reason"), [(False, 32_000, "end_turn"), (True, 450, "max_tokens")])
def test_the_limit_that_anthropic_requires_is_a_ceiling_unless_lengths_are_exact(start_server, exact, limit, reason):
    claude = anthropic.Anthropic(base_url=start_server(exact_length=exact).url, api_key="any")
    with claude.messages.stream(model="m", messages=HI, max_tokens=limit) as stream:
        message = stream.get_final_message()
    assert message.stop_reason == reason
    assert message.usage.output_tokens == limit if exact else message.content[0].text == PROSE


def test_a_custom_tool_gets_a_custom_call_that_fits_its_grammar(gpt):
    assert chat_loop(gpt, tools=[{"type": "custom", "custom": {"name": "run"}}]) == [[("custom", "run")]]
    tools = [
        {"type": "custom", "name": "run", "format": {"type": "grammar", "syntax": "regex", "definition": "^x{3}$"}}
    ]
    assert responses_loop(gpt, tools=tools) == [("custom_tool_call", "run")]
    events = list(gpt.responses.create(model="m", input="Hi", tools=tools, stream=True))
    assert [event.input for event in events if event.type == "response.custom_tool_call_input.done"] == ["xxx"]


@pytest.mark.parametrize("role", ["system", "developer", "user"])
def test_a_message_after_a_tools_result_does_not_call_it_again(gpt, role):
    assert chat_loop(gpt, [{"role": role, "content": "Be brief."}], tools=NESTED) == [[("function", "first")]]


def test_a_loop_that_forces_calls_comes_to_each_tool(gpt):
    call = {"id": "1", "type": "function", "function": {"name": "first", "arguments": "{}"}}
    messages = [*HI, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": ""}]
    reply = gpt.chat.completions.create(model="m", messages=messages, tools=NESTED, tool_choice="required")
    assert reply.choices[0].message.tool_calls[0].function.name == "second"


def test_a_providers_own_tools_are_never_the_callers_to_run(server, gpt):
    claude = anthropic.Anthropic(base_url=server.url, api_key="any")
    ask = {"model": "m", "messages": HI, "max_tokens": 4096}
    search = {"type": "web_search_20250305", "name": "web_search"}
    for choice in ({"type": "auto"}, {"type": "any"}, {"type": "tool", "name": "web_search"}):
        assert claude.messages.create(**ask, tools=[search], tool_choice=choice).stop_reason == "end_turn"
    assert (
        claude.messages.create(**ask, tools=[search, {"name": "own", "input_schema": SCHEMA}]).content[0].name == "own"
    )
    assert gpt.responses.create(model="m", input="Hi", tools=[{"type": "web_search"}]).output_text == PROSE


def test_a_scripts_calls_come_one_at_a_time_if_parallel_ones_are_forbidden(start_server):
    names = ["first", "second", "first"]
    step = {"tools": [{"name": name, "arguments": {}} for name in names]}
    server = start_server(content="script", script=Script(replies=[{"when": "Hi", "steps": [step], "reply": "Done."}]))
    gpt = openai.OpenAI(base_url=server.base_url, api_key="any")
    assert list(map(len, chat_loop(gpt, tools=NESTED))) == [3]
    assert list(map(len, chat_loop(gpt, tools=NESTED, parallel_tool_calls=False))) == [1, 1, 1]
    assert [name for _, name in responses_loop(gpt, tools=FLAT, parallel_tool_calls=False)] == names


def test_earlier_turns_and_a_stored_prompt_count_as_input(gpt):
    first = gpt.responses.create(model="m", input=" the" * 100, instructions=" a" * 1000, max_output_tokens=50)
    later = gpt.responses.create(model="m", input="Go", previous_response_id=first.id)
    assert 151 <= later.usage.input_tokens <= 155
    conversation = gpt.conversations.create()
    counts = [gpt.responses.create(model="m", input="Go", conversation=conversation.id).usage for _ in "ab"]
    assert counts[1].input_tokens > counts[0].total_tokens
    stored = gpt.responses.create(prompt={"id": "pmpt_1", "variables": {"topic": " the" * 30}})
    assert (stored.output_text, stored.usage.input_tokens > 30) == (PROSE, True)


def test_azures_client_finds_its_deployment_and_every_reply_has_an_id(start_server):
    server = start_server(api_key="key")
    azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key="key", api_version="2024-10-21", max_retries=0)
    replies = [
        azure.chat.completions.create(model="mine", messages=HI),
        azure.embeddings.create(model="mine", input="Hi"),
        azure.responses.create(model="mine", input="Hi"),
        anthropic.Anthropic(base_url=server.url, api_key="key").messages.create(model="m", messages=HI, max_tokens=1),
    ]
    with pytest.raises(openai.AuthenticationError) as refused:
        azure.with_options(api_key="wrong").chat.completions.create(model="mine", messages=HI)
    assert len({refused.value.request_id, *(reply._request_id for reply in replies)} - {None}) == 5


def test_each_prompt_gets_its_choices_and_old_functions_an_old_call(start_server, gpt):
    echo = openai.OpenAI(base_url=start_server(content="echo").base_url, api_key="any")
    choices = echo.completions.create(model="m", prompt=["one", "two"], n=2).choices
    assert [(choice.index, choice.text) for choice in choices] == list(enumerate(["one", "one", "two", "two"]))
    functions = [tool["function"] for tool in NESTED]
    [choice] = gpt.chat.completions.create(model="m", messages=HI, functions=functions).choices
    assert (choice.finish_reason, choice.message.function_call.name) == ("function_call", "first")
    chunks = gpt.chat.completions.create(model="m", messages=HI, functions=functions, stream=True)
    calls = filter(None, (chunk.choices[0].delta.function_call for chunk in chunks))
    assert json.loads("".join(call.arguments for call in calls)) == {"city": "example"}
    messages = [*HI, choice.message, {"role": "function", "name": "first", "content": "ok"}]
    assert gpt.chat.completions.create(model="m", messages=messages, functions=functions).choices[0].message.content


def test_embeddings_are_seeded_come_after_the_wait_and_are_near_for_shared_words(start_server):
    server = start_server(profile=Profile(ttft_ms=150))
    create = openai.OpenAI(base_url=server.base_url, api_key="any").embeddings.create
    question, near, far = (each.embedding for each in create(model="m", input=["red wine", "wine stain", "a cat"]).data)
    assert (len(question), math.hypot(*question)) == (1536, pytest.approx(1))
    assert math.dist(question, near) < math.dist(question, far) - 0.2
    assert create(model="m", input="red wine", encoding_format="float").data[0].embedding == question
    started = time.perf_counter()
    assert len(create(model="m", input=[1, 2], dimensions=8).data[0].embedding) == 8
    assert time.perf_counter() - started > 0.15


def test_geminis_client_streams_thinks_parses_and_ends_its_loop(start_server):
    server = start_server(profile=THINKER, api_key="key")
    client = genai.Client(api_key="key", http_options={"base_url": server.url})
    models, ask = client.models, {"model": "gemini-x", "contents": "Hi"}
    config = {"max_output_tokens": 9, "thinking_config": {"include_thoughts": True}}
    *chunks, last = models.generate_content_stream(**ask, config=config)
    assert [bool(chunk.parts[0].thought) for chunk in chunks] == [True] * 3 + [False] * 6
    usage = last.usage_metadata
    assert last.candidates[0].finish_reason == "MAX_TOKENS"
    assert (usage.thoughts_token_count, usage.candidates_token_count) == (3, 6)
    chat = client.chats.create(model="gemini-x", config={"tools": [weather]})
    assert (chat.send_message("Hi").text, "Sun in example" in str(chat.get_history())) == (PROSE, True)
    config = {"response_mime_type": "application/json", "response_schema": Rating}
    assert isinstance(models.generate_content(**ask, config=config).parsed, Rating)
    assert models.count_tokens(**ask).total_tokens == usage.prompt_token_count
    assert len(models.embed_content(**ask, config={"output_dimensionality": 8}).embeddings[0].values) == 8
    assert next(iter(models.list())).name == "models/tokenpace"
    server.fail_next(429)
    with pytest.raises(genai.errors.ClientError, match="RESOURCE_EXHAUSTED"):
        models.generate_content(**ask)
    server.fail_next("error")
    with pytest.raises(genai.errors.APIError, match="mid-stream"):
        list(models.generate_content_stream(**ask))


def test_ollamas_client_streams_thinks_parses_and_ends_its_loop(start_server):
    server = start_server(profile=THINKER)
    client = ollama.Client(host=server.url)
    *chunks, last = client.chat("m", HI, options={"num_predict": 9}, stream=True)
    assert [bool(chunk.message.thinking) for chunk in chunks] == [True] * 3 + [False] * 6
    assert (last.done_reason, last.eval_count, last.eval_duration > 0) == ("length", 9, True)
    message = client.chat("m", HI, tools=[weather]).message
    result = {"role": "tool", "content": weather(**message.tool_calls[0].function.arguments), "tool_name": "weather"}
    assert client.chat("m", [*HI, message, result], tools=[weather]).message.content == PROSE
    assert Rating.model_validate_json(client.generate("m", "Hi", format=Rating.model_json_schema()).response)
    assert (client.generate("m").done_reason, client.list().models[0].model) == ("load", "tokenpace")
    assert ("tools" in client.show("m").capabilities, len(client.embed("m", ["a", "b"]).embeddings)) == (True, 2)
    server.fail_next("error")
    with pytest.raises(ollama.ResponseError, match="mid-stream"):
        list(client.chat("m", HI, stream=True))


def test_the_javascript_clients_end_their_loops_too(start_server):
    script = Path(__file__).with_name("clients.js")
    done = subprocess.run(
        ["node", script, start_server(profile=THINKER).url], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stdout + done.stderr
