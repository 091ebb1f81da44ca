"""Makes a function the target of a job's process, and holds it to its task's types."""

from collections.abc import Callable
from typing import Any, cast

from ...jobs.messages import JobRequest, Outcome, Send
from ...jobs.tasks import Arguments, Result, Task
from ..failures import reporting_failure

Target = Callable[[JobRequest, Send], None]


def implements(
    task: Task[Arguments, Result],
) -> Callable[[Callable[[JobRequest, Arguments, Send], Result]], Target]:
    def decorate(work: Callable[[JobRequest, Arguments, Send], Result]) -> Target:
        def run(request: JobRequest, send: Send) -> Outcome:
            result = work(request, cast(Arguments, request.arguments), send)
            if isinstance(result, Outcome):
                return result
            return Outcome("finished", summary=cast(dict[str, Any], result))

        return reporting_failure(run)

    return decorate
