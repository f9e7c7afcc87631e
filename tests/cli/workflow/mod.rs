//! Workflow scripts, their journal and their gates.
