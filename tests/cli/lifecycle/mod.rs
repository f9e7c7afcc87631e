//! Runs that are detached, collected, resumed, handed over and cleaned away.
