"""Fails if a crate that Trama depends on offers no permissive licence."""

import json
import re
import subprocess
import sys

PERMISSIVE = "0BSD Apache-2.0 BSD-2-Clause BSD-3-Clause BSL-1.0 CC0-1.0 ISC MIT MIT-0 Unicode-3.0 Unlicense Zlib"
COMMAND = "cargo metadata --format-version 1 --locked --filter-platform x86_64-unknown-linux-gnu"


def is_permissive(expression: str) -> bool:
    names = re.findall(r"[\w.+-]+", re.sub(r"\b(AND|OR|WITH LLVM-exception)\b", "", expression))
    judge = all if "AND" in expression else any
    return judge(name in PERMISSIVE.split() for name in names)


crates = json.loads(subprocess.check_output(COMMAND.split()))["packages"]
refused = [f"{crate['name']}: {crate['license']}" for crate in crates if not is_permissive(crate["license"] or "")]
sys.exit("\n".join(refused) or None)
