"""What the R package starts: `python -m minibugs.r FILE_TO_ANNOUNCE_IN PROCESS_OF_R`."""

import gc
import os
import sys
from pathlib import Path

from minibugs.blas import ONE_THREAD
from minibugs.r import lifetime

announcement, parent = Path(sys.argv[1]), int(sys.argv[2])
lifetime.detach()
lifetime.end_with(parent)
os.environ.update(ONE_THREAD)
os.environ["MPLBACKEND"] = "agg"
gc.set_threshold(20_000)  # before the imports, a tenth of whose time would go on collecting

from minibugs.r.server import Server  # noqa: E402

# What has been imported lives for ever, and looking through it for garbage would slow each refit.
gc.freeze()

server = Server()
server.announce(announcement)
server.serve()
