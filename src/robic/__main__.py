from robic.cli import main

raise SystemExit(main())
