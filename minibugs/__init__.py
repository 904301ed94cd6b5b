"""An interpreter for the BUGS modelling language."""

__version__ = "0.1.0"
