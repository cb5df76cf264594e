"""Puts the live page's questions to this instance and, if it owns only part of the input, to the others."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing, suppress
from typing import NamedTuple

from monitor.errors import MonitorError
from monitor.history.history import History
from monitor.service.view import DaemonView
from monitor.service.web.questions import Answer, Question, answer

PATIENCE = 3.0
BEHIND = 20_000  # records of lag, beyond which the page is not live

Others = Callable[[Question], AsyncGenerator[Answer]]
"""Gives answers as they come, without end. Raises MonitorError if it cannot ask."""


class Gathered(NamedTuple):
    answers: list[Answer]
    problem: str | None  # why they may not be the whole truth of this moment


class Instances:
    def __init__(self, view: DaemonView, history: History) -> None:
        self.others: Others | None = None
        self._view, self._history = view, history

    async def own_answer(self, question: Question) -> Answer:
        return await asyncio.to_thread(answer, self._view, self._history, question)

    async def ask(self, question: Question, streams: Collection[str] = ()) -> Gathered:
        """Until all `streams` are found, if there are any, or else until every partition is spoken for."""
        answers, total = [await self.own_answer(question)], self._view.totals.partitions

        def unanswered() -> int:
            if streams and all(any(stream in each.views for each in answers) for stream in streams):
                return 0
            return max(total - sum(each.partitions for each in answers if not each.why_unready), 0)

        if why := answers[0].why_unready:
            return Gathered(answers, f"The monitor is not ready: {why}")
        if self.others and unanswered():
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(PATIENCE), aclosing(self.others(question)) as coming:
                        while unanswered():
                            answers.append(await anext(coming))
            except MonitorError as error:
                return Gathered(answers, f"Only this instance's streams are shown: {error}")
        return Gathered(answers, _problem(answers, unanswered() if self.others else 0, total, streams))


def _problem(answers: list[Answer], unanswered: int, total: int, streams: Collection[str]) -> str | None:
    if unanswered:
        return f"No working instance answers for {unanswered} of the {total} partitions"
    telling = [each for each in answers if each.views] if streams else answers
    if why := next((each.why_unready for each in telling if each.why_unready), None):
        return f"An instance is not ready: {why}"
    if (lag := sum(each.lag for each in telling)) > BEHIND:
        return f"The monitor is catching up, with {lag:,} messages still to read"
    return None
