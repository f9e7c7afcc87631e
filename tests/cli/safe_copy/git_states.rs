//! In every state of a repository, the child sees the same files and hears the same story from git.

use super::observe::{DIRTY, assert_exact};
use crate::support::World;

/// Shell functions for the rows.
const STEPS: &str = r#"
diverge() { git checkout -qb side HEAD~; echo side >>a.txt; git commit -qam side; }
library() { git init -q "$1"; (cd "$1"; echo .env >.gitignore; echo lib >a.txt; git add .; git commit -qm lib); }
submodule() { library ../origin; git submodule -q add ../origin lib; git commit -qm submodule; }
reclone() { git config uploadpack.allowFilter true; mv "$PWD" ../upstream; cd ..; git clone -q "$@" repo; cd repo; }
reinit() { rm -rf .git; git init -q "$@"; git add .; git commit -qm first; }
backdate() { touch -t 200101010000 "$@"; }
"#;

fn exact(setup: &str) {
    exact_if(":", setup);
}

fn exact_if(possible: &str, setup: &str) {
    let world = World::new();
    if world.can(possible) {
        world.sh(&format!("{STEPS}dirty() {{ {DIRTY}; }}\n{setup}"));
        assert_exact(&world);
    }
}

table! { exact:
    clean => ":";
    partly_staged => "dirty";
    staged_and_then_undone => "echo x >>b.txt; git add b.txt; echo b >b.txt";
    renamed_and_deleted => "git mv a.txt src/moved.txt; git rm -q b.txt; rm src/c.txt";
    removed_from_the_index_only => "git rm -q --cached b.txt";
    intent_to_add => "echo soon >soon.txt; git add -N soon.txt";
    modes => "chmod 755 a.txt; chmod 444 b.txt; echo : >run; chmod 700 run";
    modes_that_git_disregards => "git config core.fileMode false; chmod +x a.txt";
    empty_and_binary_files => r": >empty; printf 'a\0b' >blob; git add blob; printf '\0c' >>blob";
    ignored_in_every_way => "echo 1.out >>.gitignore; echo 2.out >.git/info/exclude; echo '*.out' >src/.gitignore
        mkdir -p ~/.config/git 3.out; echo 3.out/ >~/.config/git/ignore; touch 1.out 2.out 3.out/x src/4.out";
    ignored_but_tracked => "echo '*.txt' >>.gitignore; echo edit >>b.txt";
    untracked_files_hidden_from_status => "git config status.showUntrackedFiles no; dirty";
    fifo_in_place_of_nothing => "mkfifo src/pipe";

    detached => "git checkout -q --detach HEAD~; dirty";
    no_commits => "rm -rf .git; git init -q; dirty";
    no_index => "rm -rf .git; git init -q";
    orphan_branch => "git checkout -q --orphan fresh";
    merge_in_conflict => "diverge; ! git merge main";
    merge_resolved => "diverge; git merge main || git add a.txt";
    deleted_on_one_side => "git checkout -qb side HEAD~; git rm -q a.txt; git commit -qm gone; ! git merge main";
    rebase => "diverge; ! git rebase main";
    rebase_by_patches => "diverge; ! git rebase --apply main";
    cherry_pick => "diverge; ! git cherry-pick main main~";
    revert => "git revert --no-commit HEAD";
    bisect => "git commit -q --allow-empty -m three; git bisect start HEAD HEAD~2";
    stashes => "dirty; git stash -qu; echo again >>b.txt; git stash -q";
    packed_and_loose_refs => "git tag -am old v1 HEAD~; git branch topic/x; git gc -q; git commit -q --allow-empty -m three";
    notes_and_replacements => "git notes add -m remark; git replace --graft HEAD";
    another_git_holds_the_index => "dirty; touch .git/index.lock .git/refs/heads/main.lock";

    split_index => "git update-index --split-index; dirty";
    index_v4 => "git update-index --index-version 4; dirty";
    untracked_cache => "git config core.untrackedCache true; git status; dirty";
    assume_unchanged => "git update-index --assume-unchanged a.txt b.txt; echo hidden >>a.txt; rm b.txt";
    skip_worktree => "git update-index --skip-worktree b.txt; echo hidden >>b.txt";
    same_size_in_the_same_second => "echo 1 >b.txt; git add b.txt; echo 2 >b.txt";
    same_size_and_mtime => "backdate b.txt; git add b.txt; echo B >other; backdate other; mv other b.txt";
    dated_in_the_future => "touch -t 203701010000 b.txt; git add b.txt; echo B >b.txt; touch -t 203701010000 b.txt";
    sparse_by_pattern => "git sparse-checkout set --no-cone /a.txt /.gitignore; dirty";

    file_became_folder => "rm a.txt; mkdir a.txt; echo x >a.txt/inner";
    folder_became_file => "rm -r src; echo x >src";
    file_became_symlink => "rm a.txt; ln -s b.txt a.txt";
    folder_became_symlink => "mv src real; ln -s real src";
    symlink_became_folder => "ln -s src link; git add link; git commit -qm link; rm link; mkdir link; echo x >link/c.txt";
    odd_names => r#"mkdir -p -- '-d ir/é'; for name in 'a"b' 'a\b' '*' ':(top)x' ' ' "$(printf 'a\nb\tc')" '-d ir/é/-n'; do
        echo 1 >"./$name"; done; git add .; git commit -qm odd; for name in ./*; do [ -d "$name" ] || echo 2 >>"$name"; done"#;
    names_that_sort_around_a_slash => "mkdir src.d src-d src0; touch src.d/x src-d/x src0/x src.x; git add src.d";

    submodule_with_edits => "submodule; cd lib; dirty";
    submodule_at_another_commit => "submodule; git -C lib commit -q --allow-empty -m on";
    submodule_not_set_up => "submodule; git submodule -q deinit lib";
    submodule_deleted => "submodule; rm -rf lib";
    submodule_became_file => "submodule; rm -rf lib; echo x >lib";
    submodule_with_only_an_address => "submodule; git config --unset submodule.lib.active";
    submodule_told_to_be_quiet => "submodule; git config submodule.lib.ignore all; cd lib; dirty";
    submodule_in_a_submodule => "submodule; library ../deeper; cd lib; git submodule -q add ../deeper in/most; cd in/most; dirty";
    nested_repository => "library vendor/x; cd vendor/x; dirty";
    nested_repository_with_no_commits => "git init -q young; echo x >young/x";
    nested_repository_added_by_mistake => "library x; git add x; cd x; dirty";
    nested_worktree => "git worktree add -q trees/side; cd trees/side; dirty";
    ignored_repository => "library x.out; echo x.out >>.gitignore";

    ahead_of_upstream => "reclone upstream; git commit -q --allow-empty -m ahead";
    shallow_clone => r#"reclone --depth 1 "file://${PWD%/*}/upstream"; dirty"#;
    partial_clone => r#"reclone --filter=blob:none "file://${PWD%/*}/upstream"; dirty"#;
    partial_clone_cut_off => r#"reclone --filter=blob:none "file://${PWD%/*}/upstream"; rm -rf ../upstream; git reset -q --soft HEAD~"#;
    borrowed_objects => "reclone --shared upstream; dirty";
    borrowed_by_a_relative_path => "reclone --shared upstream; echo ../../../upstream/.git/objects >.git/objects/info/alternates";
    git_directory_elsewhere => r#"git init -q --separate-git-dir '../the "store"'; dirty"#;

    line_endings => r"echo '*.txt text eol=crlf' >.git/info/attributes; rm b.txt; git checkout -q b.txt; printf 'x\r\n' >>b.txt";
    clean_filter => "git config filter.up.clean 'tr a-z A-Z'; echo 'b.txt filter=up' >.gitattributes; echo more >>b.txt";
    conditional_config => r#"printf '[core]\nfileMode = false\n[diff]\nnoprefix = true\n' >~/extra; git config --unset core.fileMode
        git config --global "includeIf.gitdir:$PWD/.path" ~/extra; chmod +x b.txt; dirty"#;
    config_for_the_log => "git config log.date iso; git config format.pretty fuller; echo b.txt >.order; git config diff.orderFile .order
        echo x >>b.txt; dirty";
}

table! { exact_if:
    sha256 => "git init -q --object-format=sha256 ../trial", "reinit --object-format=sha256; dirty";
    reftable => "git init -q --ref-format=reftable ../trial", "reinit --ref-format=reftable; dirty; git stash -q; dirty";
    // Git stores a sparse index's tree whenever it lists all the files, unless the tree is there already.
    sparse_index => "git sparse-checkout set --cone --sparse-index", "dirty; git write-tree";
    file_outside_the_sparse_cone => "git sparse-checkout set --cone --sparse-index", "mkdir src; echo back >src/c.txt; touch src/new";
    name_that_is_not_utf8 => r#"mkdir "$(printf 'd\376')""#, r#"cd d?; name=$(printf '\377'); echo 1 >"$name"; git add .; echo 2 >>"$name"; echo 3 >new"#;
    lfs => "git lfs install --local", "git lfs track '*.bin'; echo 1 >x.bin; echo 2 >y.bin; git add .; git commit -qm lfs; echo 3 >y.bin";
    lfs_pointers_without_lfs => ":", "echo '*.txt filter=lfs' >.gitattributes; dirty";
}
