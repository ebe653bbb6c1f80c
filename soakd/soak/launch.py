"""From options to a summary: decides what kind of run this is, and refuses what cannot be one."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from soakd.core.clock import timestamp
from soakd.core.errors import Refusal
from soakd.core.eventlog import EventLog
from soakd.core.files import UnsyncedDisk
from soakd.core.options import flag_of
from soakd.core.paths import is_folder
from soakd.core.progress import Progress
from soakd.core.stopping import stop_on_signals
from soakd.core.streams import unique_bits
from soakd.core.virtual import EPOCH_START_SECONDS, run_virtual
from soakd.sheets import SheetsSettings
from soakd.soak.artifacts import STATE, RunDirectory, Unprovable
from soakd.soak.history import History, read_history, read_state
from soakd.soak.live.cleanup import fingerprint
from soakd.soak.options import DEFAULTS, SEED, RunOptions, split_list
from soakd.soak.proof import check_database
from soakd.soak.records import FORMAT_VERSION, Params, State, Totals
from soakd.soak.run import Run
from soakd.soak.start import start_afresh, start_from
from soakd.soak.summary import Summary
from soakd.soak.targets.loading import load_target, target_kind
from soakd.soak.wiring import Hooks, Wiring
lazy from soakd.emulator import Switches
lazy from soakd.soak.faults.ledger import read_ledger
lazy from soakd.soak.faults.names import expand
lazy from soakd.soak.faults.situations import SITUATIONS

# A resumed simulation's clock starts later than any time that its last process can have seen.
SIMULATED_DOWNTIME_SECONDS = 2 * 3600


def default_directory() -> str:
    stamp = timestamp().translate(str.maketrans(":.", "--"))
    return f".local/soak/run-{stamp}"


def run_soak(
    options: RunOptions,
    environment: Mapping[str, str] = os.environ,
    progress: Progress | None = None,
    hooks: Hooks | None = None,
) -> Summary:
    """Blocks until the run has ended. Call it from the main thread, which gets the signals."""
    progress, hooks = progress or Progress(), hooks or Hooks()
    directory = RunDirectory(Path(options.output_dir or default_directory()), hooks.disk)
    log = EventLog(directory.log_settings(options.log_file, environment, progress))
    is_builtin = target_kind(options.target or "builtin") == "builtin"
    if options.simulate and not is_builtin:
        raise Refusal("bad-option", "--simulate needs the builtin target: others need real time")
    outside = None if is_builtin else load_target(options.target or "")
    _check_outside_log(directory, log)
    if options.resume:
        try:
            if not is_folder(directory.path):
                raise Unprovable("state-missing", f"there is no {STATE} in {directory.path}")
            with directory.locked():
                state = read_state(directory)
                sheets = _sheets(state.mode == "simulated", environment)
                history = _proved_history(directory, state, options, sheets, progress)
                wiring = Wiring(directory, log, progress, hooks, outside, sheets)
                return _execute(wiring, state, partial(start_from, history, options.extend_hours))
        except Unprovable as error:
            message = f"cannot resume: {error.message}; nothing was changed"
            raise Unprovable(error.code, message) from None
        except OSError as error:
            raise _unwritable(directory, error) from None
    sheets = _sheets(options.simulate, environment)
    state = _new_state(options, sheets)
    try:
        directory.create()
        with directory.locked():
            if directory.holds_unfinished_run() and not options.overwrite:
                message = f"{directory.path} holds an unfinished run: give --resume or --overwrite"
                raise Refusal("run-unfinished", message)
            if options.simulate:
                # The emulator must start empty, and nothing can refuse a simulation after this.
                directory.reset(log.settings.files())
            wiring = Wiring(directory, log, progress, hooks, outside, sheets)
            return _execute(wiring, state, start_afresh)
    except OSError as error:
        raise _unwritable(directory, error) from None


def _unwritable(directory: RunDirectory, error: OSError) -> Refusal:
    return Refusal("directory-unwritable", f"cannot write in {directory.path}: {error.strerror}")


def _execute(wiring: Wiring, state: State, start: Any) -> Summary:
    async def main() -> Summary:
        async with stop_on_signals() as stop, wiring.connect(state) as around:
            return await Run(around, state).execute(stop, start)

    if state.mode == "simulated":
        wiring.directory.disk = wiring.hooks.disk or UnsyncedDisk()
    if state.mode != "simulated" and not wiring.hooks.virtual:
        return anyio.run(main)
    downtime_seconds = (state.resumes + (start is not start_afresh)) * (
        SIMULATED_DOWNTIME_SECONDS + state.params.interval_seconds
    )
    epoch_seconds = EPOCH_START_SECONDS + state.elapsed_seconds + downtime_seconds
    return run_virtual(main, seed=state.seed, epoch_start_seconds=epoch_seconds)


def _check_outside_log(directory: RunDirectory, log: EventLog) -> None:
    """Later, a log that cannot be written is dropped without a word."""
    path = log.settings.path
    if path and not directory.contains(path.parent):
        try:
            log.touch()
        except OSError as error:
            # Its path is never repeated: it may name a customer or a host.
            raise Refusal("bad-option", f"cannot write the log file: {error.strerror}") from None


def _sheets(is_simulated: bool, environment: Mapping[str, str]) -> SheetsSettings | None:
    return None if is_simulated else SheetsSettings.from_environment(environment)


def _endpoint(sheets: SheetsSettings | None) -> Any:
    return sheets and ("google" if sheets.is_google else "other")


def _given_params(options: RunOptions) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in DEFAULTS}
    given["tables"] = options.table_names()
    for name in ("faults", "switches"):
        if given[name] is not None:
            given[name] = sorted(set(split_list(given[name].lower())) - {"none"})
    return {name: value for name, value in given.items() if value is not None}


def _check_faults(params: Params, is_simulated: bool, *, is_live: bool) -> None:
    if not (params.faults or params.switches):
        return
    if params.switches and not is_simulated:
        raise Refusal("bad-option", "--switches needs --simulate")
    if not (is_simulated or is_live):
        raise Refusal("bad-option", "--faults needs --simulate, or for people a live run")
    if params.target != "builtin":
        raise Refusal("bad-option", "--faults needs the builtin target")
    expand(params.faults, simulated=is_simulated)
    Switches.parse(",".join(params.switches))


def checked_params(options: RunOptions, *, is_live: bool) -> Params:
    kind = target_kind(options.target or "builtin")
    params = Params(**DEFAULTS | _given_params(options), target=kind, lacks=[])
    _check_faults(params, options.simulate, is_live=is_live)
    return params


def _new_state(options: RunOptions, sheets: SheetsSettings | None) -> State:
    params = checked_params(options, is_live=sheets is not None)
    state = State(
        **{name: getattr(Totals.zero(), name) for name in Totals.__struct_fields__},
        version=FORMAT_VERSION,
        run_id=f"soak-{unique_bits(64):016x}",
        seed=SEED if options.seed is None else options.seed,
        mode="simulated" if options.simulate else "live" if sheets else "local",
        params=params,
        started_at=timestamp(),
        budget_seconds=params.duration_hours * 3600,
        cycles_max=params.cycles,
        elapsed_seconds=0.0,
        table_rows={},
        resumes=0,
        endpoint=_endpoint(sheets),
        spreadsheet=fingerprint(sheets),
    )
    # Through the schema, so that a caller's 6 is the 6.0 that a resume will read back.
    return msgspec.convert(msgspec.to_builtins(state), State)


def _proved_history(
    directory: RunDirectory,
    state: State,
    options: RunOptions,
    sheets: SheetsSettings | None,
    progress: Progress,
) -> History:
    if markers := state.markers():
        reason = next(iter(markers.values())).reason
        raise Unprovable("run-failed", f"the run has ended with {reason}")
    history = read_history(directory, state)
    _refuse_contradictions(state, options, sheets)
    check_database(directory, state)
    if state.params.faults:
        read_ledger(directory, is_required=any(map(state.faults.get, SITUATIONS)))
    if options.seed not in (None, state.seed):
        progress.notice(f"soakd: resuming with the run's own seed, {state.seed:#x}")
    return history


def _refuse_contradictions(
    state: State, options: RunOptions, sheets: SheetsSettings | None
) -> None:
    for name, value in _given_params(options).items():
        if value != (stored := getattr(state.params, name)):
            shown = ",".join(stored) if isinstance(stored, list) else stored
            hint = "; --extend-hours adds time" if name in ("cycles", "duration_hours") else ""
            flag = flag_of(name)
            raise Unprovable("option-conflict", f"the run's {flag} is {shown or 'not set'}{hint}")
    kind = state.params.target
    if options.target is None and kind != "builtin":
        raise Unprovable("target-required", f"give the run's --target {kind}:... again")
    if target_kind(options.target or "builtin") != kind:
        raise Unprovable("option-conflict", f"the run's --target is {kind}")
    if (options.simulate and state.mode != "simulated") or bool(sheets) != (state.mode == "live"):
        message = f"the run is {state.mode}, which --simulate or the sync variables contradict"
        raise Unprovable("mode-conflict", message)
    if (fingerprint(sheets), _endpoint(sheets)) != (state.spreadsheet, state.endpoint):
        raise Unprovable("spreadsheet-conflict", "the run used another spreadsheet or endpoint")
