"""Runs jobs over a pool of devices, never two on one. A single run is a pool of one."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ..devices.layout import Layout, lay_out
from ..devices.machine.collect import collect_facts
from ..devices.machine.facts import MachineFacts
from ..devices.names import AUTO, HOST, Device
from ..devices.selection import auto_candidates
from ..errors import TfrigError
from ..runs.records import DeviceUse, Record, Result
from .endings import end_run
from .interrupts import Interrupts, catching_interrupts
from .job import Job, Observer
from .messages import JobRequest
from .process import warm_up
from .supervisor import Supervisor


@dataclass(eq=False)
class _Lease:
    devices: set[Device]
    had_company: bool = False


class Pool:
    def __init__(self, observer: Observer, parallel: int = 1, fail_fast: bool = False) -> None:
        self._observer, self._parallel, self._fail_fast = observer, parallel, fail_fast
        self._changed = threading.Condition()
        self._leases: list[_Lease] = []
        self._has_failure = False

    def run(self, jobs: Sequence[Job]) -> list[Result]:
        """Starts jobs in order, but lets one pass another that waits for its device."""
        warm_up()
        waiting = dict(enumerate(jobs))
        started: dict[int, Future[Result]] = {}
        # Taken once: later, a card that one of these jobs fills would look like someone else's.
        machine = collect_facts()
        facts = {n: job.view_of(machine) for n, job in waiting.items()}
        width = self._width(jobs, facts)
        with catching_interrupts() as interrupts:
            with ThreadPoolExecutor(len(jobs) or 1) as threads, self._changed:
                while waiting and not interrupts.signal and not self._is_failing_fast:
                    for n, job in list(waiting.items()):
                        if layout := self._free_layout(job, facts[n]):
                            request = _request(job, facts[n], layout, width)
                            work = job, request, self._lease(layout), interrupts
                            started[n] = threads.submit(self._run_job, *work)
                            del waiting[n]
                    self._changed.wait(0.2)  # signal handlers cannot notify
            return [
                started[n].result() if n in started else _never_started(job, interrupts)
                for n, job in enumerate(jobs)
            ]

    @property
    def _is_failing_fast(self) -> bool:
        return self._fail_fast and self._has_failure

    def _layouts(self, job: Job, facts: MachineFacts) -> list[Layout]:
        """Where the job could run. Without a GPU, `auto` has a logical CPU for each slot."""
        device = job.config.device
        if device.name != AUTO or self._parallel == 1:
            return [lay_out(device.name, device.pin, facts)]
        candidates = auto_candidates(facts)
        if candidates == [HOST]:
            candidates = [Device("cpu", index) for index in range(self._parallel)]
        return [lay_out(str(each), device.pin, facts) for each in candidates]

    def _width(self, jobs: Sequence[Job], facts: dict[int, MachineFacts]) -> int:
        """The most jobs that can run at once, among which the cores are divided."""
        layouts = [each for n, job in enumerate(jobs) for each in self._layouts(job, facts[n])]
        devices = {device for layout in layouts for device in layout.occupied}
        return min(self._parallel, len(jobs), len(devices))

    def _free_layout(self, job: Job, facts: MachineFacts) -> Layout | None:
        if len(self._leases) >= self._parallel:
            return None
        busy = {device for lease in self._leases for device in lease.devices}
        return next((each for each in self._layouts(job, facts) if not each.occupied & busy), None)

    def _lease(self, layout: Layout) -> _Lease:
        self._leases.append(_Lease(layout.occupied))
        for lease in self._leases:
            lease.had_company |= len(self._leases) > 1
        return self._leases[-1]

    def _run_job(
        self, job: Job, request: JobRequest, lease: _Lease, interrupts: Interrupts
    ) -> Result:
        def process_ended(failed: bool) -> bool:
            with self._changed:
                self._has_failure |= failed
                # One at a time, the next job waits for this one's summary and upload.
                if self._parallel > 1:
                    self._release(lease)
                return lease.had_company

        try:
            return Supervisor(job, request, self._observer, interrupts).run(process_ended)
        except TfrigError as error:  # the folder is held by another process, or cannot be written
            result = Result(status="failed", error=str(error), exit_code=error.exit_code)
            self._observer.ended(job, result, None)
            process_ended(failed=True)
            return result
        finally:
            with self._changed:
                self._release(lease)

    def _release(self, lease: _Lease) -> None:
        if lease in self._leases:
            self._leases.remove(lease)
        self._changed.notify_all()


def _request(job: Job, facts: MachineFacts, layout: Layout, jobs_at_once: int) -> JobRequest:
    cores = max(1, facts.usable_cores // jobs_at_once)
    return JobRequest(job.config, job.folder, facts, layout, cores, job.command, {}, job.cluster)


def _never_started(job: Job, interrupts: Interrupts) -> Result:
    reason = "the sweep was interrupted" if interrupts.signal else "another job failed"
    result = Result(
        status="interrupted",
        error=f"Not started: {reason}.",
        exit_code=interrupts.exit_code if interrupts.signal else 1,
        device=DeviceUse(requested=[job.config.device.name]),
    )
    if (record := Record.read(job.folder)).started is None:
        end_run(job.folder, record, result)
    return result
