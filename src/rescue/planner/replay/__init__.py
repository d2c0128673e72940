"""Run a Workflow script offline against recorded results. The only user of QuickJS."""
