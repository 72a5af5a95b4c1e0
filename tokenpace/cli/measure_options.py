"""The one set of flags with which `measure`, `bench` and `check` say what to send and how."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tokenpace.cli.commands import Flags, panel
from tokenpace.emulator.analysis.load import Limits
from tokenpace.emulator.client.endpoint import Api, Endpoint, key_from_environment, parse_headers
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.judging.evidence import Use
from tokenpace.emulator.measuring.plan import Plan
from tokenpace.emulator.text.prompts import DEFAULT_PROMPT, read_prompts, sample_prompts
from tokenpace.emulator.validation import json_object, number_list
from tokenpace.jobs.measure import body_options, named_endpoint

TokenizerOption = Annotated[str | None, Option(help="Counts tokens where the server reports no usage.")]

ENDPOINT_FLAGS = ("api", "header", "extra_body", "connect_timeout_s", "silence_timeout_s", "deadline_s")


_plan = panel("Requests")
_endpoint = panel("Endpoint")


@dataclass
class MeasureFlags:
    prompt: Annotated[list[str] | None, _plan("What to ask. Repeatable.", show_default="a sample")] = None
    prompts: Annotated[
        str | None, _plan("A file of prompts, or the samples `english` or `chinese`.", metavar="FILE")
    ] = None
    requests: Annotated[
        int | None,
        _plan(
            "Timed requests at each load and length.",
            "--requests",
            "--repeat",
            show_default="the concurrency; four times that in bench; 60 in check",
        ),
    ] = None
    concurrency: Annotated[str, _plan("Requests in flight. A list is a sweep.", metavar="N[,N...]")] = ""
    rate: Annotated[str, _plan("Poisson arrivals a second, in place of --concurrency.", metavar="X[,X...]")] = ""
    max_tokens: Annotated[int | None, _plan("The longest reply.", show_default="128; 64 in bench")] = None
    ignore_eos: Annotated[bool, _plan("Make every reply exactly that long.", "--ignore-eos")] = False
    prompt_tokens: Annotated[str, _plan("Pad prompts to about these lengths, in turn.", metavar="N[,N...]")] = ""
    warmup: Annotated[int, _plan("Rounds of short requests first, which are left out.")] = 1
    cached: Annotated[bool, _plan("Send prompts unvaried, so that a prefix cache serves them.", "--cached")] = False
    template_options: Annotated[str, _plan('Such as {"enable_thinking": false}.', metavar="JSON")] = ""

    model: Annotated[str | None, Option(help="The model's name on the server.")] = None
    api: Annotated[Api | None, _endpoint("Its API.", show_default="as the URL shows, else chat")] = None
    header: Annotated[
        list[str] | None, _endpoint("Sent with every request, and never stored. Repeatable.", metavar="'NAME: VALUE'")
    ] = None
    extra_body: Annotated[str, _endpoint("More fields for every request.", metavar="JSON")] = ""
    connect_timeout_s: Annotated[float, _endpoint("The longest wait for a connection.")] = 10
    silence_timeout_s: Annotated[float, _endpoint("The longest wait for the next bytes.")] = 60
    deadline_s: Annotated[
        float | None,
        _endpoint("The longest that a request may take.", show_default="five silence timeouts, and 1 s a token"),
    ] = None

    def plan(self, samples: str | None = None, rounds: int = 1, max_tokens: int = 128) -> Plan:
        """The arguments are the command's own defaults."""
        if self.prompt and self.prompts:
            raise InputError("Give --prompt or --prompts, not both.")
        source = self.prompts or samples
        from_source = (sample_prompts(source) or read_prompts(Path(source))) if source and not self.prompt else None
        return Plan.checked(
            prompts=self.prompt or from_source or [DEFAULT_PROMPT],
            requests=self.requests,
            rounds=rounds,
            max_tokens=max_tokens if self.max_tokens is None else self.max_tokens,
            concurrency=number_list(self.concurrency),
            rates_per_s=number_list(self.rate),
            prompt_tokens=number_list(self.prompt_tokens),
            warmups=self.warmup,
            cached=self.cached,
        )

    def endpoint(self, url: str) -> Endpoint:
        return named_endpoint(
            url=url,
            model=self.model,
            api=self.api,
            key=key_from_environment(),
            extra_headers=parse_headers(self.header or []),
            extra_body=body_options(self.template(), self.ignore_eos) | json_object(self.extra_body, "--extra-body"),
            connect_timeout_s=self.connect_timeout_s,
            silence_timeout_s=self.silence_timeout_s,
            deadline_s=self.deadline_s,
        )

    def template(self) -> dict[str, Any]:
        return json_object(self.template_options, "--template-options")

    def refuse(self, names: Iterable[str], why: str) -> None:
        """A flag that was ignored would pass for one that had its effect."""
        for name in names:
            if getattr(self, name) not in (getattr(MeasureFlags, name), []):
                raise InputError(f"--{name.replace('_', '-')} has no effect here: {why}")


@dataclass
class JudgingFlags:
    use: Annotated[Use, Option(help="What the verdict is for.")] = "chat"
    ttft_limit_ms: Annotated[float, Option(help="For goodput.")] = 2000
    tpot_limit_ms: Annotated[float, Option(help="For goodput.")] = 200
    e2e_limit_ms: Annotated[float | None, Option(help="For goodput.")] = None

    def limits(self) -> Limits:
        return Limits.checked(ttft_ms=self.ttft_limit_ms, tpot_ms=self.tpot_limit_ms, e2e_ms=self.e2e_limit_ms)


Measuring = Annotated[MeasureFlags, Flags(MeasureFlags)]
Judging = Annotated[JudgingFlags, Flags(JudgingFlags)]
