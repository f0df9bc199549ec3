import sys

# Starts this program again. -P keeps the working directory's modules from shadowing ours.
OWN_COMMAND = (sys.executable, "-P", "-m", "guardrails_site")
