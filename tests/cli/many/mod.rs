//! Many agents at once: fan-out, schemas, roles and trees.
