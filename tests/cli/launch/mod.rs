//! Launching, supervising and recording runs.

use crate::support::World;

#[test]
fn the_answer_alone_goes_to_stdout() {
    let world = World::new();
    world.claude(
        r#"answer 'Status: completed
a "quoted" \ line'"#,
    );
    let output = world.text(&["claude", "safe", "review"]);
    assert_eq!((output.code, output.stdout.as_str()), (0, "Status: completed\na \"quoted\" \\ line\n"));
    assert!(output.stderr.starts_with("claude-1 succeeded in "), "{output:?}");
}
