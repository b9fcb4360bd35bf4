"""Runs a script with torch.profiler between its profiler calls, and saves each operator's own device time.

    python3 torch_times.py OUTPUT.json SCRIPT [ARGUMENTS]
"""

import json
import runpy
import sys
from pathlib import Path

import torch

profiler = torch.profiler.profile()
torch.cuda.profiler.start, torch.cuda.profiler.stop = profiler.start, profiler.stop
output, sys.argv = Path(sys.argv[1]), sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
operators = [event for event in profiler.key_averages() if event.key.startswith("aten::")]
output.write_text(json.dumps({it.key: 1000 * it.self_device_time_total for it in operators}))
