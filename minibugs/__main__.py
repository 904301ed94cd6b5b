from minibugs.cli import main

raise SystemExit(main())
