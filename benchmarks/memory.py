"""Peak memory of `deixis translate` on 10,000 and on 100,000 lines. TEXT is repeated to fill them.

python benchmarks/memory.py MODEL TEXT [OPTIONS FOR TRANSLATE]...
"""

import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from deixis.corpus.lines import read_lines

model, text, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    for count in (10_000, 100_000):
        source, output = Path(folder, f"{count}.txt"), Path(folder, f"{count}.out")
        source.write_text("".join(f"{line}\n" for line in islice(cycle(read_lines(Path(text))), count)), "utf-8")
        command = [sys.executable, "-m", "deixis", "translate", "-m", model, "-i", source, "-o", output, *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed.")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        print(f"{len(read_lines(output)):,} lines: {megabytes:,.0f} MB")
