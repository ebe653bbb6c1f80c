"""The process that `aside` starts."""

import gc
import os
import sys
from pathlib import Path

from soakd.core.errors import SoakdError
lazy from soakd.report.writing import write_report


def main() -> None:
    # Imports are most of this process's life, and neither they nor its end need a collection.
    gc.disable()
    try:
        write_report(Path(sys.argv[1]))
    except SoakdError as error:
        sys.exit(error.message)
    except OSError as error:
        sys.exit(error.strerror)
    os._exit(0)


if __name__ == "__main__":
    main()
