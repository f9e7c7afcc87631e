# What a reviewer sees in the current folder. Run in the source and in the copy, it must print the same.
# In the source, it leaves out what must not be copied. Tests give such things the names below.
export LC_ALL=C GIT_OPTIONAL_LOCKS=0
side=$1

walk() {
  if [ "$side" = source ]; then
    find . \( -name .delegate -o -name .env -o -name '*.out' -o -type p \) -prune -o "$@"
  else
    find . -name .delegate -prune -o "$@"
  fi
}

{
  walk -name .git -prune -o -type f -exec cksum {} +
  walk -name .git -prune -o -type f -perm -100 -exec printf 'executable %s\n' {} +
  walk -name .git -prune -o -type l -exec sh -c 'for link; do echo "$link -> $(readlink "$link")"; done' sh {} +
  walk -name .git -prune -o -type p -print
} | sort

walk -name .git -prune -print | sort | while read -r dot_git; do
  for question in 'status --untracked-files=all --show-stash' 'diff' 'diff --cached' 'ls-files --stage -v' \
    'log --decorate --raw --branches --tags --remotes HEAD' 'stash list'; do
    echo "== $dot_git: $question"
    # shellcheck disable=SC2086
    git -C "${dot_git%.git}" $question 2>/dev/null || echo fails
  done
done
[ ! -e .gitmodules ] || git submodule status --recursive 2>/dev/null || echo fails
