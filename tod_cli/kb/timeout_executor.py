"""Running a back end's code on a worker thread, with a timeout."""

import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

type JobQueue = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]  # None stops the worker


class TimeoutExecutor:
    """Runs jobs one at a time on one thread, as a database connection requires.

    The thread is a daemon, and is replaced after a timeout, so a hung job blocks neither later
    jobs nor exit. `ThreadPoolExecutor` would join it at exit.
    """

    def __init__(self) -> None:
        """Create an executor whose thread starts with the first job."""
        self._job_queue: JobQueue | None = None
        self._lock = threading.Lock()

    def run(self, job: Callable[[], Any], timeout_seconds: float) -> Future[Any]:
        """Run `job`, and return its future, which is not done if `timeout_seconds` passed.

        The timeout does not count the wait for another thread's job.
        """
        future: Future[Any] = Future()
        with self._lock:
            if self._job_queue is None:
                self._job_queue = SimpleQueue()
                threading.Thread(target=_run_jobs, args=(self._job_queue,), daemon=True).start()
            self._job_queue.put((job, future))
            if wait([future], timeout_seconds).not_done:
                self._job_queue.put(None)
                self._job_queue = None
        return future


def _run_jobs(job_queue: JobQueue) -> None:
    while queued_job := job_queue.get():
        job, future = queued_job
        try:
            result = job()
            if inspect.iscoroutine(result):
                import asyncio  # slow to import, and seldom needed

                result = asyncio.run(result)
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)
