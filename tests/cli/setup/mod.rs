//! Config, help, and finding out what works on a machine.

mod config;
mod config_commands;
mod doctor;
mod help;
mod models;
mod skill;
