"""The practice tree, as a user's repository."""

import contextlib
import signal
import subprocess
import sys

import lab
from lab.run.checkouts.practice import commit_all

SHADERS = "ggml/src/ggml-vulkan/vulkan-shaders"
DECODERS, BACKEND = f"{SHADERS}/decoders.glsl", "ggml/src/ggml-vulkan/ggml-vulkan.c"
CASE = {"m": 64, "k": 512, "n": 8}

# Each is a file, a text, and what replaces it. The slow one is so slow that no busy machine can hide it.
LAST_LINE = "    return half_of(row, block) * float(level);"
_WASTE = (
    "    for (uint j = 0; j < 96 + (p.k >> 30); j++) level += int(p.k >> 30) * int(byte_of(row, block + j % 32));\n"
)
SLOW = DECODERS, LAST_LINE, _WASTE + LAST_LINE
WRONG = DECODERS, LAST_LINE, LAST_LINE.replace("level", "level + 9")
COMMENT = DECODERS, "// q8_0\n", "// q8_0\n// is a half, and then bytes\n"
TYPO = DECODERS, LAST_LINE, LAST_LINE.replace("level", "levle")
BROKEN_C = BACKEND, "static VkQueue queue;", "static VkQueue queue = undeclared;"


def started(*arguments, **options):
    """Runs a command of the lab's that can be interrupted, even where the tests themselves ignore that."""
    return subprocess.Popen(
        [sys.executable, "-m", "lab", *arguments],
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


class PracticeTree:
    def __init__(self, folder):
        self.folder, self.checkout = folder, lab.Checkout.practice(folder)

    def git(self, *arguments):
        done = subprocess.run(["git", "-C", self.folder, *arguments], check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def text(self, file, old="", new=""):
        text = (self.folder / file).read_text()
        assert old in text
        return text.replace(old, new, 1)

    def edit(self, file, old, new):
        (self.folder / file).write_text(self.text(file, old, new))

    def undo(self, file, old, new):
        self.edit(file, new, old)

    def commit(self, subject):
        commit_all(self.folder, subject)
        return self.git("rev-parse", "HEAD")

    def line_of(self, file, text):
        return self.text(file).partition(text)[0].count("\n") + 1

    @contextlib.contextmanager
    def left_alone(self):
        """Every file and folder keeps its bytes and its date, git's own included."""

        def state():
            every = [self.folder, *self.folder.rglob("*")]
            return {one: (one.is_file() and one.read_bytes(), one.stat().st_mtime_ns) for one in every}

        before = state()
        yield
        assert state() == before
