"""Keeps `optatlas send --follow` running on a journal, and listens to what it says."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._program import Error, find_program
from ._warnings import Warnings
from .messages import Notice, decode

# Longer than a restart of the server takes.
_SILENCE_WORTH_A_WARNING_SECONDS = 15.0
# A server that is there answers a new uploader within this time.
_FIRST_ANSWER_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 300.0


class Uploader:
    """No method raises, or waits beyond its deadline, over the server or the program."""

    def __init__(
        self,
        journal: Path,
        environment: Mapping[str, str],
        warnings: Warnings,
        on_opened: Callable[[Mapping[str, Any]], None],
        on_notice: Callable[[Notice], None],
        on_directive: Callable[[Notice | None], None],
    ) -> None:
        self._journal = journal
        self._environment = environment
        self._warnings = warnings
        self._on_opened = on_opened
        self._on_notice = on_notice
        self._on_directive = on_directive

        self._changed = threading.Condition()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._finishing = False
        self._abandoned = False
        self._database = ""  # Empty until a server has answered.
        self._acknowledged = 0
        self._last_notice = 0
        # A directive is held until an ack covers what was logged when it came: those records may
        # withdraw it, and their notices come before their ack.
        self._held: Notice | None = None
        self._held_until: int | None = None
        self._confirmed = 0
        self._trouble = ""
        self._started = self._last_progress = time.monotonic()

    def tend(self, records: int) -> None:
        """Call it often once the journal exists, with how many records that has."""
        now = time.monotonic()
        if self._thread is None:
            self._thread = threading.Thread(target=self._loop, name="optatlas-upload", daemon=True)
            self._started = now
            self._spawn()
            self._thread.start()
        with self._changed:
            if self._held and self._held_until is None:
                self._held_until = records
                self._release_directive()
        if self._acknowledged >= records:
            self._last_progress = now
        elif now - self._last_progress > _SILENCE_WORTH_A_WARNING_SECONDS:
            self._warn_undelivered()

    def drop_directive(self) -> None:
        with self._changed:
            self._held = self._held_until = None
            self._on_directive(None)

    def _release_directive(self) -> None:
        if self._held and self._held_until is not None and self._confirmed >= self._held_until:
            self._on_directive(self._held)
            self._held = self._held_until = None

    def wait_for(self, records: int, deadline: float) -> bool:
        """Whether the server has this many records. Gives up early on one that is not there."""
        with self._changed:
            while not (self._database and self._acknowledged >= records):
                if not self._database:
                    deadline = min(deadline, self._started + _FIRST_ANSWER_SECONDS)
                if self._process is None or self._trouble or time.monotonic() >= deadline:
                    return False
                self._changed.wait(deadline - time.monotonic())
            return True

    def finish(self, deadline: float) -> bool:
        """Call it once the journal is closed. Returns whether all of that was delivered."""
        with self._changed:
            self._finishing = True
            self._changed.notify_all()
        self._stop_if_finishing()
        if self._thread is not None:
            self._thread.join(max(deadline - time.monotonic(), 0))
        self._abandoned = True
        self._stop_if_finishing()
        if self._process is None:
            return False
        if self._process.returncode == 0 or not os.path.exists(self._journal):
            return True
        self._warn_undelivered()
        return False

    def leave_to_parent(self) -> None:
        """In a forked child. Its end of the pipe would block an uploader whose trainer is gone."""
        output = self._process.stdout if self._process else None
        if output is not None and not output.closed:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), output.fileno(), inheritable=False)

    def _warn_undelivered(self) -> None:
        cause = self._trouble or "the server is not answering"
        self._warnings.once(
            "delivery",
            f"{cause}. The points are kept in {self._journal}, for `optatlas send` or the next "
            "run to deliver. `optatlas doctor` checks the setup.",
        )

    def _spawn(self) -> None:
        # It inherits the mask, so a SIGTERM that comes before it is ready waits until then.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            self._process = subprocess.Popen(
                [find_program(), "send", "--follow", "--json", str(self._journal)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self._environment,
                # Neither Ctrl-C nor the SIGPIPE from a killed trainer may cut a delivery short.
                start_new_session=True,
                restore_signals=False,
            )
        except (Error, OSError) as error:
            self._warnings.once(
                "delivery",
                f"cannot upload: {error}. The points are kept in {self._journal}, which "
                "`optatlas send` delivers from any machine.",
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _loop(self) -> None:
        """Starts it again if it ends early, as when a scheduler signals every process of a job."""
        pause = 1.0
        last_try = False
        while not self._listen() and not last_try:
            with self._changed:
                last_try = self._changed.wait_for(lambda: self._finishing, pause)
                if self._abandoned:
                    return
            self._spawn()
            self._stop_if_finishing()
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _stop_if_finishing(self) -> None:
        if self._process is None or not self._finishing:
            return
        if self._abandoned:
            self._process.kill()
        elif not self._database:
            self._process.terminate()  # It still delivers, but no longer waits for a server.

    def _listen(self) -> bool:
        """Until the program ends. Returns whether it delivered the whole journal."""
        process = self._process
        if process is None or process.stdout is None or process.stdout.closed:
            return False
        with process:
            for line in process.stdout:
                self._hear(line.decode(errors="replace").strip())
        return process.returncode == 0

    def _hear(self, line: str) -> None:
        with self._changed:
            try:
                response = json.loads(line)
            except ValueError:
                if line.startswith("optatlas: "):
                    self._trouble = line.removeprefix("optatlas: ").removesuffix("; still trying")
            else:
                self._take(response)
            self._changed.notify_all()

    def _take(self, response: Mapping[str, Any]) -> None:
        self._trouble = ""
        self._last_progress = time.monotonic()
        if opened := response.get("opened"):
            if opened["database_id"] != self._database:
                self._last_notice = self._confirmed = 0
                self.drop_directive()
            self._on_opened(opened)
            self._database = opened["database_id"]
            self._acknowledged = int(opened["offset"])
        elif ack := response.get("ack"):
            self._acknowledged = self._confirmed = int(ack["offset"])
            self._release_directive()
            if why := ack["rejection"]:
                self._warnings.once("rejected", f"the server rejected a record: {why}")
        elif "notice" in response:
            notice = decode(Notice, response["notice"])
            if notice.id > self._last_notice:  # A restarted uploader is sent them all again.
                self._last_notice = notice.id
                if notice.withdraws_directive or notice.kind == "NOTICE_DIRECTIVE":
                    self.drop_directive()
                if notice.kind == "NOTICE_DIRECTIVE":
                    self._held = notice
                self._on_notice(notice)
