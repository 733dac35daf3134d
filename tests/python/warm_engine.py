"""An engine that stays from one run to the next, asked as the window asks it."""

import json
import os
import struct
import subprocess
import time
from pathlib import Path

from halfwise.start import PROTOCOL_VERSION

HEADER = struct.Struct("<4sII")


class WarmEngine:
    def __init__(self, model, **environment):
        self.model = str(Path(model).resolve())
        program = Path(os.environ["HALFWISE_PROGRAMS"]) / "halfwise-engine"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([program], env=os.environ | environment, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.communicate()

    def run(self, rules, **options):
        """Returns a run's report. Also sets `preview`, `stages`, and the seconds that preview and report took."""
        plan = {"halfwise_plan": 1, "rules": [{"match": match, "dtype": dtype} for match, dtype in rules]}
        request = {"type": "run", "model": self.model, "plan": plan, "device": "cpu", "exact": False}
        request |= {"reference": "fp32", "repeat": 0, "save_outputs": "", "fixes": True, "own_errors": True}
        body = json.dumps(request | {"preview": True} | options).encode()
        self.preview, self.stages = None, set()
        start = time.perf_counter()
        self.process.stdin.write(HEADER.pack(b"HWMS", PROTOCOL_VERSION, len(body)) + body)
        self.process.stdin.flush()
        while True:
            _, _, length = HEADER.unpack(self.process.stdout.read(HEADER.size))
            message = json.loads(self.process.stdout.read(length))
            self.seconds = time.perf_counter() - start
            assert message["type"] != "error", message["message"]
            if message["type"] == "progress":
                self.stages.add(message["stage"])
            elif message["type"] == "part":
                self.preview, self.preview_seconds = message["value"], self.seconds
            elif message["type"] == "result":
                return message["value"]
