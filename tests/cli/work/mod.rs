//! Bringing work back: worktrees, diff, apply and checks.
