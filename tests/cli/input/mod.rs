//! What a launch is given: its command line, its prompt and its role.

mod input_json;
mod options;
mod prompts;
mod roles;
mod usage;
