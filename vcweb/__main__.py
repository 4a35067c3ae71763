from vcweb.cli import main

raise SystemExit(main())
