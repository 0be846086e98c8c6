"""Peak memory of `deixis translate` on 10,000 and on 100,000 lines. TEXT is repeated to fill them.

python benchmarks/memory.py MODEL TEXT [OPTIONS FOR TRANSLATE]...
"""

import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from measuring import deixis, write_lines

from deixis.corpus.lines import read_lines

model, text, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    for count in (10_000, 100_000):
        source = write_lines(Path(folder, f"{count}.txt"), islice(cycle(read_lines(Path(text))), count))
        cost = deixis("translate", "-m", model, "-i", source, "-o", output := source.with_suffix(".out"), *options)
        print(f"{len(read_lines(output)):,} lines: {cost.megabytes:,.0f} MB")
