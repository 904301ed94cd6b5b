"""Pictures. Importing this package checks for matplotlib, which its modules all need."""

from minibugs.extras import require_extra

require_extra("plot", "plotting")
