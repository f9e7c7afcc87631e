//! The release archive.

use crate::support::{World, assert_contains, in_project};

#[test]
fn the_archive_is_whole_and_works_outside_the_checkout() {
    let world = World::with_agent();
    let (script, binary) = (in_project(".ci/release"), env!("CARGO_BIN_EXE_delegate"));
    let listed = world.sh(&format!(
        "DELEGATE_BINARY='{binary}' '{}' ../dist >&2; cd ../dist
        shasum -a 256 -c *.sha256; mkdir local; tar -xzf *.tar.gz --strip-components 1 -C local; find local -size +0",
        script.display()
    ));
    let completions =
        ["bash-completion/completions/delegate", "zsh/site-functions/_delegate", "completions.d/delegate.fish"];
    assert_contains(&listed, &[".tar.gz: OK", "man1/delegate.1", "LICENSE"]);
    assert_contains(&listed, &completions);
    assert_eq!(world.sh("../dist/local/bin/delegate safe x"), "done\n");
}
