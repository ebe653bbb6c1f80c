"""Many runs, side by side. Results are taken in by run number, so the split changes nothing."""

from collections import deque

import anyio
import msgspec

from soakd.core.blocking import run_blocking
from soakd.core.clock import wall_seconds
from soakd.core.errors import Refusal, SoakdError
from soakd.core.progress import Progress
from soakd.play.crew import Crew
from soakd.play.determinism import compare_run
from soakd.play.driver import Played, Run, play_run
from soakd.play.findings import KINDS, Hit
from soakd.play.labels import Setup, Start
from soakd.play.options import PlayOptions
from soakd.play.outputs import Outputs, replay_name
from soakd.play.pads import Layout
from soakd.play.protocol import Profile
from soakd.play.reduction import Budget
from soakd.play.replays import Replay, read_replay
from soakd.play.state import Finding, State
from soakd.play.triage import triage
from soakd.play.worker import Death, Worker

CHECKPOINT_SECONDS = 2
PROGRESS_SECONDS_MAX = 60
# How far play may get ahead of a run that is slow to end.
RUNS_AHEAD_MAX = 4096
# A location that holds a counter makes a new signature, and a new file, every time.
FINDINGS_MAX = 5000
# Playing everything three times would cost more than it finds: the start of every eighth seed
# is compared, and the whole of every sixty-fourth.
COMPARE_START_EVERY, COMPARE_WHOLE_EVERY = 8, 64
# A title screen may come before a game's variables exist; a typing error stays, run after run.
UNSEEN_FRAMES_MAX = 20_000


def perform_run(worker: Worker, setup: Setup, run: Run) -> tuple[Played, list[Hit]]:
    hits: list[Hit] = []
    played = worker.call(setup, play_run, run, on_event=hits.append)
    if isinstance(played, Death):
        return Played(frames=played.frames_played), [*hits, played.hit]
    if played.lives and (hit := compare_run(worker, setup, played.lives)):
        hits.append(hit)
    played.lives = []
    return played, hits


class Campaign:
    def __init__(
        self,
        options: PlayOptions,
        state: State,
        profile: Profile,
        saves: dict[str, str],
        outputs: Outputs,
        progress: Progress,
    ) -> None:
        self._options = options
        self._state = state
        self._profile = profile
        self._saves = saves
        self._outputs = outputs
        self._progress = progress
        self._by_signature = {finding.signature: finding for finding in state.findings}
        self._confirm_max = 0 if options.no_confirm else options.confirm_max
        self._unchecked = deque(f for f in state.findings[: self._confirm_max] if not f.checked)
        self._next_run = state.runs
        self._arrived: dict[int, tuple[Played, list[Hit]]] = {}
        self._changed = anyio.Event()
        self._recording = anyio.Lock()
        self._zero_seconds = wall_seconds() - state.elapsed_seconds

    async def conduct(self, crew: Crew) -> str:
        """Gives the reason for stopping."""
        try:
            async with anyio.create_task_group() as background:
                background.start_soon(self._keep_checkpoints)
                async with anyio.create_task_group() as lanes:
                    for _ in range(crew.size):
                        lanes.start_soon(self._work, crew)
                background.cancel_scope.cancel()
        finally:
            self._read_clock()
        if all(KINDS[finding.detector].rank > 1 for finding in self._state.findings):
            # A game that died early may never have got as far as its variables.
            self._refuse_unseen()
        if self._state.runs == self._state.runs_total:
            return "runs-completed"
        if len(self._state.findings) >= FINDINGS_MAX:
            raise SoakdError(
                "too-many-findings", f"stopped at {FINDINGS_MAX:,} different signatures"
            )
        return "duration-budget-reached"

    def _refuse_unseen(self) -> None:
        for cause in (self._state.unseen or {}).values():
            raise Refusal("bad-target", f"in all {self._state.frames:,} frames, {cause}")

    def _read_clock(self) -> None:
        state = self._state
        state.elapsed_seconds = wall_seconds() - self._zero_seconds
        estimates = []
        if state.budget_seconds:
            estimates.append(max(0, state.budget_seconds - state.elapsed_seconds))
        if state.runs_total and state.runs:
            estimates.append(state.elapsed_seconds * (state.runs_total / state.runs - 1))
        state.seconds_left = min(estimates, default=None)

    def _has_runs_to_start(self) -> bool:
        state = self._state
        if state.runs_total is not None and self._next_run >= state.runs_total:
            return False
        if len(state.findings) >= FINDINGS_MAX:
            return False
        # However short the budget, a soak that played nothing must not pass.
        elapsed = wall_seconds() - self._zero_seconds
        return self._next_run == 0 or not state.budget_seconds or elapsed < state.budget_seconds

    async def _work(self, crew: Crew) -> None:
        state = self._state
        while True:
            if self._unchecked:
                await self._triage(crew, self._unchecked.popleft())
            elif self._has_runs_to_start() and self._next_run - state.runs < RUNS_AHEAD_MAX:
                number, self._next_run = self._next_run, self._next_run + 1
                run = self._run(number)
                self._arrived[number] = await crew.do(perform_run, state.plan.setup, run)
                await self._take_in()
            elif state.runs < self._next_run:
                await self._changed.wait()
            else:
                return

    def _run(self, number: int) -> Run:
        plan = self._state.plan
        seed, index = plan.locate(number)
        label, ordinal = plan.labels[index], seed - plan.seed_base
        compared = plan.compare_frames if ordinal % COMPARE_START_EVERY == 0 else 0
        if plan.compare_frames and (ordinal + 1) % COMPARE_WHOLE_EVERY == 0:
            compared = plan.frames
        return Run(Start(label, seed, self._saves[label]), plan.frames, plan.explore, compared)

    async def _take_in(self) -> None:
        state = self._state
        async with self._recording:
            while state.runs in self._arrived:
                played, hits = self._arrived.pop(state.runs)
                for hit in hits:
                    if hit.signature not in self._by_signature:
                        replay = Replay.of(hit, state.plan.setup, Layout(self._profile), {})
                        await run_blocking(self._outputs.write_replay, replay)
                # No await in this part: a stop must find the run counted wholly or not at all.
                for hit in hits:
                    self._record(hit)
                state.runs += 1
                state.frames += played.frames
                state.game_overs += played.game_overs
                state.longest_life_frames = max(
                    state.longest_life_frames, played.longest_life_frames
                )
                state.add_reach(played.reach)
                state.add_unseen(played.unseen)
                if state.frames >= UNSEEN_FRAMES_MAX:
                    self._refuse_unseen()
                if any(hit.detector == "hang" for hit in hits):
                    await run_blocking(self._outputs.write_hangs, state.findings)
        self._changed.set()
        self._changed = anyio.Event()

    def _record(self, hit: Hit) -> None:
        state = self._state
        if finding := self._by_signature.get(hit.signature):
            finding.runs += 1
            return
        seed, index = state.plan.locate(state.runs)
        self._by_signature[hit.signature] = finding = Finding(
            signature=hit.signature,
            detector=hit.detector,
            scene=hit.scene,
            location=hit.location,
            frames=len(hit.pads),
            found_frames=len(hit.pads),
            replay=replay_name(hit.signature),
            label=state.plan.labels[index],
            seed=seed,
            detail=hit.detail,
        )
        state.findings.append(finding)
        if len(state.findings) <= self._confirm_max:
            self._unchecked.append(finding)
        self._progress.notice(f"found {hit.signature} ({finding.label}, seed {seed})")

    async def _triage(self, crew: Crew, finding: Finding) -> None:
        replay = await run_blocking(read_replay, self._outputs.directory.path / finding.replay)
        budget = Budget(self._options.minimize, self._options.minimize_secs)
        if triaged := await crew.do(triage, self._profile, replay, budget):
            finding.gif = await run_blocking(self._outputs.write_replay, *triaged)
            finding.confirmed, finding.frames = True, triaged.replay.frames or 0
        finding.checked = True

    async def _keep_checkpoints(self) -> None:
        state, began_seconds, told_seconds = self._state, self._state.elapsed_seconds, 0.0
        while True:
            await anyio.sleep(CHECKPOINT_SECONDS)
            self._read_clock()
            await run_blocking(self._outputs.write_state, msgspec.json.encode(state))
            # Often at first, and then once a minute: in a log, each is a line.
            seconds = state.elapsed_seconds - began_seconds
            if seconds - told_seconds < min(PROGRESS_SECONDS_MAX, seconds / 5):
                continue
            told_seconds = seconds
            total = f"/{state.runs_total:,}" if state.runs_total else ""
            text = (
                f"{state.runs:,}{total} runs, {state.frames:,} frames, {len(state.findings)} found"
            )
            left = state.seconds_left
            fraction = 0 if left is None else state.elapsed_seconds / (state.elapsed_seconds + left)
            self._progress.step(text, fraction, left)
