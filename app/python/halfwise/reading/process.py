"""The reading process. It takes one `Order`, and answers with `Columns`, a `Survey` and then the samples, as pickles.

While it surveys the data, it also sends the number of rows so far. A failure is sent as a `HalfwiseError`.
"""

import importlib.util
import os
import pickle
import shlex
import shutil
import signal
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from halfwise.errors import HalfwiseError, SystemFailure, lack_of_room
from halfwise.io.cache import lasting_entry, new_entry
from halfwise.reading.columns import assign_roles, describe_roles, named_columns, telling_names
from halfwise.reading.files import file_table, is_table_file
from halfwise.reading.folders import folder_table, listing_table
from halfwise.reading.hub_data import hub_table
from halfwise.reading.media import SUFFIXES
from halfwise.reading.messages import Columns, Order, Survey
from halfwise.reading.rows import Rows
from halfwise.reading.spread import Spread
from halfwise.reading.table import Table

# scikit-image installs these.
_PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png", "camera.png"]
_PHOTOGRAPHS += ["coins.png", "brick.png"]
_DISTRIBUTIONS = {"PIL": "pillow", "skimage": "scikit-image"}
_SECONDS_BETWEEN_REPORTS = 0.2


def _built_in(kind: str) -> Table:
    if kind == "audio":
        folder = Path(__file__).with_name("speech")
        return listing_table(folder, sorted(folder.glob("*.wav")), kind)
    package = importlib.util.find_spec("skimage")
    if not package or not package.origin:
        raise ModuleNotFoundError(name="skimage")
    folder = Path(package.origin).with_name("data")
    return listing_table(folder, [folder / name for name in _PHOTOGRAPHS], kind)


def _open(order: Order, cleanup: ExitStack) -> Table:
    options, kind = order.options, order.needs.kind
    if not options.data:
        return _built_in(kind)
    scratch, lock = new_entry("scratch", "data")
    cleanup.enter_context(lock)
    cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
    # `datasets` reads these when it is imported. It would otherwise write to the shared cache, and report each use.
    os.environ.update(HF_DATASETS_CACHE=str(scratch), HF_UPDATE_DOWNLOAD_COUNTS="0", DATASETS_VERBOSITY="critical")
    os.environ.update(HF_DATASETS_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_PROGRESS_BARS="1", USE_TORCH="0")
    path, telling = Path(options.data), telling_names(named_columns(options.column))

    if path.is_dir():
        if table := folder_table(path, kind, options.split, telling, scratch):
            return table
        return hub_table(str(path.absolute()), options.split, scratch, lambda x: file_table(x, telling, scratch))
    if not path.exists():
        copies, lock = lasting_entry("data", f"{zlib.crc32(options.data.encode()):08x}", options.data)
        cleanup.enter_context(lock)
        os.environ["HF_HUB_CACHE"] = str(copies / "downloads")
        return hub_table(options.data, options.split, copies, None)
    if options.split:
        raise HalfwiseError(f"{path} is one file, so --split does not apply.")
    if kind != "text" and not is_table_file(path):
        if path.suffix.lower() not in SUFFIXES[kind]:
            raise HalfwiseError(f"This model takes {kind} files, and {path} is none. Give --data a folder of them.")
        return listing_table(path.parent, [path], kind)
    return file_table(path, telling, scratch)


def _survey(order: Order, table: Table, rows: Rows, report: Callable[[int], None]) -> tuple[Survey, list[int] | None]:
    """Checks every row. Returns the survey, and the indices of the chosen samples, or None for all."""
    spread, count, reported, roles = Spread(order.most or 1), 0, time.monotonic(), {*rows.roles}
    for position, row in rows:
        sample = rows.sample(position, row)
        spread.add(count, rows.group_of(row, sample), rows.length_of(position, row, sample))
        if sample.messages:
            roles |= {"messages", *["answer"] * (sample.messages[-1]["role"] == "assistant")}
        count += 1
        if time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
            report(count)
            reported = time.monotonic()
    if not count:
        raise HalfwiseError(f"{table.name} holds no samples.")

    chosen, what = None, f"all {count:,} samples" if count > 1 else "the one sample"
    if only := order.options.only_sample:
        if int(only) >= count:
            raise HalfwiseError(f"--only-sample is {only}, and the samples of {table.name} are 0 to {count - 1}.")
        chosen, what = [int(only)], f"sample {only}, of the {count:,}"
    elif order.most and order.most < count:
        chosen = spread.chosen()
        what = f"a spread of {len(chosen):,}{', with the longest,' * spread.has_longest()} of the {count:,} samples"
    notes = [f"The inputs are {what} in {table.name}.", *describe_roles(table, rows.roles), *table.notes]
    return Survey(count, len(chosen) if chosen else count, roles, notes), chosen


def _answers(order: Order, report: Callable[[int], None], cleanup: ExitStack) -> Iterator[Any]:
    table = _open(order, cleanup)
    columns = Columns(table.columns if table.unit else [])
    try:
        columns.roles = assign_roles(table, order.needs, named_columns(order.options.column))
    finally:  # the user needs the names most when a role is unclear
        yield columns
    rows = Rows(table, columns.roles, order.needs)
    survey, chosen = _survey(order, table, rows, report)
    yield survey

    wanted = set(chosen or ())
    for index, (position, row) in enumerate(rows):
        if chosen is None or index in wanted:
            sample = rows.sample(position, row)
            sample.index = index
            rows.decode(position, row, sample)
            yield sample
        if chosen and index == chosen[-1]:
            return


def main() -> None:
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    cleanup = ExitStack()

    def end(*details: object) -> None:
        cleanup.close()
        os._exit(0)  # Arrow's threads can hang an orderly exit while a stream is open

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, end)

    def send(answer: Any) -> None:
        pickle.dump(answer, output, protocol=4)
        output.flush()

    try:
        with cleanup:
            for answer in _answers(pickle.load(sys.stdin.buffer), send, cleanup):
                send(answer)
    except HalfwiseError as error:
        send(error)
    except ModuleNotFoundError as error:
        package = _DISTRIBUTIONS.get(error.name or "", error.name or "")
        command = f"{shlex.quote(sys.executable)} -m pip install {shlex.quote(package)}"
        send(HalfwiseError(f"Reading these samples needs the package {package}, which is missing. Run: {command}"))
    except BrokenPipeError:
        pass
    except Exception as error:
        if not (cause := lack_of_room(error)):
            raise
        send(SystemFailure(f"The data could not be copied into the cache: {cause}. Free some space."))
    end()
