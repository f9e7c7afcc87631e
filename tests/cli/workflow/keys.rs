//! What a call is known by. If a key here changes, every paused workflow repeats its paid calls after an upgrade.

use crate::support::column;

#[test]
fn a_call_keeps_the_key_that_the_first_release_gave_it() {
    let world = world_with_python!();
    // A label, and an option at its default, are no part of it, so these are three times the same call.
    world.run_script(r#"agent("STEP-1"), agent("STEP-1", label="L"), agent("STEP-1", confine=False)"#);
    // As in the journal in `store/upgrade/format-1.tar.gz`.
    let keys = [1, 2, 3].map(|occurrence| format!("fe4b7c1710a205ede6903f2e-{occurrence}"));
    assert_eq!(column(&world.journal("agent_started"), "key"), keys);
}

#[test]
fn a_call_with_launch_options_keeps_its_key_however_they_are_spelt() {
    let world = world_with_python!();
    world.run_script(
        r#"agent("STEP-1", mode="work", verify="true", idle_timeout=600)
agent("STEP-1", idleTimeout=600, verify="true", mode="work")
agent("STEP-1", mode="work", verify=":", idle_timeout=600)"#,
    );
    let keys = ["36d13e7f21748137c90724f9-1", "36d13e7f21748137c90724f9-2", "780e75a58d5f5e61576c4d30-1"];
    assert_eq!(column(&world.journal("agent_started"), "key"), keys);
}
