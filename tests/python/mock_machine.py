"""Stand-ins for what the set-up's scripts would otherwise download or ask the machine."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
INSTALLER = ROOT / "installer"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def mock_environment(folder):
    """Makes an environment whose installers only log their arguments, and uv its variables too.

    The installer that $FAILING_INSTALLER names fails. While the file `stalled` exists, uv hangs, with its id in there.
    """
    here = Path.cwd()
    script(folder / "bin/pip", "")
    script(
        folder / "bin/python",
        f"""[ "$1" != -c ] || exec echo "${{0%/bin/*}}/torch"
[ "$3" != config ] || exec '{sys.executable}' "$@"
echo "$*" >>'{here}/installs.log'
[ "$2" != uv ] || env >'{here}/uv-variables'
[ "$2" != uv ] || [ ! -e '{here}/stalled' ] || {{ echo $$ >'{here}/stalled'; exec sleep 600; }}
[ "$2" != "$FAILING_INSTALLER" ] || {{ echo 'error: no route'; exit 1; }}""",
    )
