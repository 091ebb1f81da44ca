"""A job that runs someone's own script."""

from ...jobs import tasks
from ...jobs.messages import JobRequest, Outcome, Send
from ..script.interpreter import take_over_process
from ..script.run import ScriptRun
from .target import implements


@implements(tasks.SCRIPT)
def run_script(request: JobRequest, _: tasks.NoArguments, send: Send) -> Outcome:
    take_over_process(request.arguments["streams"])
    ScriptRun(request, send).run()
