"""What exists now: worktrees, branches, pull requests, issues and live processes. It only reads."""
