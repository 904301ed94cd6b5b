from minibugs.cli import program

raise SystemExit(program())
