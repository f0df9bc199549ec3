#!/usr/bin/env python
from guardrails_site.cli import main

if __name__ == "__main__":
    main()
