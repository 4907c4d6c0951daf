"""The console text of `test-backend-ops perf`, and the log of GGML_VK_PERF_LOGGER."""

import re

from lab.logs import timing
from lab.logs.operations import MATMULS, logged_operation, tested_operation
from lab.logs.timing import BACKEND_OPS, PERF_LOGGER, Reader, Timing, Work

_FIGURE = r"\d{1,12}(?:\.\d{1,9}|,\d\d)?"
_CASE_OR_TIME = re.compile(
    r"\b([A-Z][A-Z_\d]{1,40})\((\w{1,40}=.{0,800}?)\):"
    rf"|runs\s+[-–]\s+({_FIGURE})\s*[uµμ]s/run(?:\s+[-–]\s+({_FIGURE})\s*([kMGT]?)FLOP/run)?"
)
_VERDICT = re.compile(r"\b(?:OK|FAIL|(?<!NOT )SUPPORTED)\b")
_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_LINES_APART = 4  # a case's name is printed before it runs, so messages can come between it and its time

_LOGGED = re.compile(r": +(\d{1,12}) x +(\d{1,12}(?:[.,]\d{1,9})?(?:e[-+]?\d{1,2})?) ([uµm])s\b")
_LOGGED_MATMUL = re.compile(
    r"(?:([A-Z_\d]+) +)?(MUL_MAT(?:_ID)?)(_VEC)? +(?:(\w+) +)?m=(\d{1,12})(?: +n=(\d{1,12}))? +k=(\d{1,12})"
    r"((?: +\w+=\d{1,12})*)"
)
# As either tool names one.
OPERATION = re.compile(
    rf'\b[A-Z][A-Z_\d]{{1,40}}\(\w{{1,40}}=[^|\t;"]{{0,800}}?\)(?![,\w]\w*=)|\b{_LOGGED_MATMUL.pattern}'
)
_LOGGED_SHAPE = re.compile(r"MUL_MAT\w{0,8} +(?:\w{1,12} +)?m=")
_NO_SETTINGS: dict[str, str] = {}


class ConsoleReader(Reader):
    _case: tuple[str, str, int] | None = None  # the operation, its parameters and its line

    def take(self, number: int, line: str) -> bool:
        if "s/run" not in line and "):" not in line:
            return False
        taken = timed = False
        for name, parameters, time_us, flops, prefix in _CASE_OR_TIME.findall(line):
            if name:
                self.finish()
                self._case, taken = (name, parameters, number), True
            else:
                stated = _figure(flops) * _PREFIXES[prefix] if flops else 0
                taken, timed = self._timed(number, _figure(time_us), stated), True
        if timed or not (taken or "s/run" in line):
            return taken
        if "not supported" in line.lower():
            self._found.untimed[timing.UNSUPPORTED] += 1
        elif "s/run" in line:
            self._found.damaged.append(number)
        elif _VERDICT.search(line):
            self._found.untimed[timing.NOT_PERF] += 1
        else:
            return True  # its time may be on the next line
        self._case = None
        return False

    def finish(self) -> None:
        if self._case and self._case[0] in MATMULS:
            self._found.damaged.append(self._case[2])
        self._case = None

    def _timed(self, number: int, time_us: float, stated_flops: float) -> bool:
        case, self._case = self._case, None
        if case and case[0] not in MATMULS:
            self._found.untimed[timing.OTHER_OPERATION] += 1
            return False
        near = case and number - case[2] <= _LINES_APART
        if case and near and (operation := tested_operation(*case[:2], stated_flops)):
            self._found.add(Timing(number, BACKEND_OPS, operation[0], time_us, operation[1]))
            return True
        self._found.damaged.append(number)
        return False


class LoggerReader(Reader):
    def take(self, number: int, line: str) -> bool:
        logged = _LOGGED.search(line) if " x " in line else None
        name = line[: logged.start()].strip() if logged else line
        if not (logged and _LOGGED_MATMUL.fullmatch(name)):
            of_a_matmul = "MUL_MAT" in name and _LOGGED_SHAPE.search(name)
            if logged and (not of_a_matmul or ", " in name):
                self._found.untimed[timing.TIMED_TOGETHER if of_a_matmul else timing.OTHER_OPERATION] += 1
            elif of_a_matmul:
                self._found.damaged.append(number)
            return False
        if not (work := logged_work(name)):
            self._found.damaged.append(number)
            return False
        if logged[3] == "m":
            self._found.caution("the times say ms, and are read as µs, which is what that logger measured")
        if not work.problem.type:
            self._found.caution("the old logger names no type or batch, so a batched matmul's TFLOPS read too low")
        self._found.add(Timing(number, PERF_LOGGER, work, _figure(logged[2]), _NO_SETTINGS, calls=int(logged[1])))
        return True


def logged_work(name: str) -> Work | None:
    if not (matmul := _LOGGED_MATMUL.fullmatch(name)):
        return None
    fusion, op, vector, type, m, n, k, more = matmul.groups("")
    # The first logger left n out where it was 1.
    return logged_operation(op, fusion, type, (int(m), int(n or bool(vector)), int(k)), more)


def _figure(text: str) -> float:
    return float(text.replace(",", "."))
