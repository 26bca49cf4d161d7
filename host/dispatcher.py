"""Takes jobs from any number of threads to one pool, which only one thread at a time may drive.

A caller that is alone drives the pool itself, so its call crosses no other thread. As soon as a second job
arrives, the dispatcher's own thread takes over, until there is nothing left to do. So an interrupt such as Ctrl-C,
which can strike a caller anywhere, never strikes one that has another's rows in its hands.
"""

import threading
from collections import deque
from queue import SimpleQueue

from . import forks
from .errors import HandleClosed
from .job import Job
from .runner import Pool

_OWN_THREAD = object()


class Dispatcher:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._closed = False
        self._reset()
        forks.watch(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # a finaliser or a signal handler may close us from inside it
        self._inbox: deque[Job] = deque()  # jobs that were begun or cancelled, and that the supervisor has not seen
        self._waiting: set[Job] = set()  # those whose callers are asleep, or are only now waking
        self._driver: object = None  # the job whose caller drives, or _OWN_THREAD
        self._driver_id: int | None = None
        self._turn_cut_short = False
        self._thread: threading.Thread | None = None
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._released = threading.Event()

    def run(self, job: Job) -> None:
        """Return when the job is done."""
        try:
            with self._lock:
                if self._driver is None and not (self._waiting or self._closed):
                    self._driver, self._driver_id = job, threading.get_ident()
            if self._driver is job:
                self._pool.supervisor.jobs.add(job)
                while not (job.done or self._inbox or self._closed):
                    self._pool.turn()
                if job.done:
                    return self._hand_over()
            done = threading.Lock()
            done.acquire()
            job.on_done = done.release
            self._waiting.add(job)
            if self._driver is job:
                self._hand_over()
            else:
                self.submit(job)
            done.acquire()
            self._waiting.discard(job)
        except BaseException:
            self._waiting.discard(job)
            with self._lock:
                if self._driver is job:  # our own thread clears up, where a second interrupt cannot strike
                    self._turn_cut_short = True
                    self._pass_to_own_thread()
            self.cancel(job)
            raise

    def submit(self, job: Job) -> None:
        """Return at once. The job's `on_done` is called on whichever thread ends it."""
        with self._lock:
            if not self._closed:
                self._inbox.append(job)
                if self._driver is None:
                    self._pass_to_own_thread()
                elif len(self._inbox) == 1:
                    self._pool.wake()
                return
        job.error, job.done = _unloaded(), True
        if job.on_done:
            job.on_done()

    def cancel(self, job: Job) -> None:
        job.cancelled = True
        with self._lock:
            if not self._closed:
                self._inbox.append(job)
                self._pool.interrupt(closing=False)
                if self._driver is None or self._driver is _OWN_THREAD:  # an interrupt may have cut that short
                    self._pass_to_own_thread()

    def close(self) -> None:
        """Jobs in flight end with `HandleClosed`."""
        with self._lock:
            idle = self._driver is None and not self._closed
            if idle:
                self._driver_id = threading.get_ident()
            was_closed, self._closed = self._closed, True
            if not (idle or was_closed):
                self._pool.interrupt(closing=True)
        if idle:
            self._release()
        elif self._driver_id != threading.get_ident():
            self._released.wait()  # whoever drives sees to it

    def after_fork(self) -> None:
        self._reset()
        if not self._closed:
            self._pool.after_fork()
            self._pool.supervisor.forget_jobs()
        else:
            self._released.set()

    def _pass_to_own_thread(self) -> None:
        """Make our own thread the driver. Hold the lock."""
        if self._thread is None or self._thread.ident is None:  # `is_alive` is not safe from interrupts
            self._thread = threading.Thread(target=self._serve, name="rewardhost-dispatcher", daemon=True)
            self._thread.start()
        self._driver, self._driver_id = _OWN_THREAD, self._thread.ident
        self._wakeups.put(None)

    def _hand_over(self) -> None:
        """A caller stops driving."""
        with self._lock:
            if not self._closed:
                if self._inbox or self._pool.supervisor.busy:
                    self._pass_to_own_thread()
                else:
                    self._driver = None
                return
        self._release()

    def _serve(self) -> None:
        while self._thread is threading.current_thread():
            self._wakeups.get()
            while self._driver is _OWN_THREAD and self._thread is threading.current_thread():
                try:
                    self._serve_once()
                except BaseException as error:  # it belongs to no slice, so it is every caller's
                    self._pool.supervisor.jobs.end_all(error)
                    self._turn_cut_short = True

    def _serve_once(self) -> None:
        if self._turn_cut_short:
            self._turn_cut_short = False
            self._pool.reset()
            self._pool.supervisor.forget_jobs()
        if self._closed:
            return self._release()
        self._admit()
        if self._pool.supervisor.busy:
            return self._pool.turn()
        with self._lock:
            if not (self._inbox or self._closed):
                self._driver = None

    def _admit(self) -> None:
        while self._inbox:
            job = self._inbox.popleft()
            if job.cancelled:
                self._pool.supervisor.jobs.end(job, None)
            else:
                self._pool.supervisor.jobs.add(job)

    def _release(self) -> None:
        self._driver = self._thread = None
        self._wakeups.put(None)
        try:
            self._admit()
            self._pool.supervisor.jobs.end_all(_unloaded())
            self._pool.close()
        finally:
            self._released.set()


def _unloaded() -> HandleClosed:
    return HandleClosed("it was unloaded during the call")
