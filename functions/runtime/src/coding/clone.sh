# shellcheck shell=sh
# The steps that Trama takes in a room's clone. The first argument names one. They run under `set -e`.
#
# One thread's work is in the folder at a time, and each other's is parked. `origin/BRANCH` is the last of GitHub's
# tips that a thread has taken in.

state=.git/trama

git() { command git -c core.hooksPath=/dev/null -c core.quotePath=false -c gc.auto=0 -c maintenance.auto=false "$@"; }
fail() { echo "$1" >&2; exit 1; }
tip() { git rev-parse -q --verify "$1" || true; }
untracked() { git ls-files --others --exclude-standard "$@"; }

# Says what to ask for, given the commits that are wanted.
survey() {
  command git --version >/dev/null 2>&1 || fail "The sandbox has no git"
  if [ ! -d $state ]; then
    [ ! -e .git ] || mv .git "$(mktemp -d "$HOME/history-before-linking.XXX")"
    git init -q .
    git config user.name Trama
    git config user.email agent@trama.invalid
    mkdir -p $state .git/info
    printf '%s\n' node_modules/ __pycache__/ >.git/info/exclude
  fi
  for id; do git cat-file -e "$id" 2>/dev/null || echo "want $id"; done
  git for-each-ref --count=50 --format='have %(objectname)' refs/remotes
  [ ! -f .git/shallow ] || sed 's/^/shallow /' .git/shallow
}

# Takes a pack, and the commits at which its history is cut off.
receive() {
  git index-pack --stdin --fix-thin >/dev/null
  for id; do echo "$id" >>.git/shallow; done
}

# Virtual environments and build caches are known by a file in them.
ignore_what_is_installed() {
  untracked '*/pyvenv.cfg' '*/CACHEDIR.TAG' | sed 's|[^/]*$||; s|[][*?\\]|\\&|g; s|^|/|' >>.git/info/exclude
}

park_untracked() {
  untracked -z | tar --null --files-from - --append --file "$state/$1/untracked.tar"
  git clean -qffd
}

# Leaves a clean folder. No step depends on the branch that the agent has left checked out.
park() {
  thread=$(cat $state/thread)
  for unfinished in merge rebase cherry-pick revert; do git $unfinished --abort 2>/dev/null || true; done
  mkdir -p "$state/$thread"
  { git symbolic-ref -q --short HEAD || git rev-parse HEAD; } >"$state/$thread/head"
  git reset -q
  changes=$(git stash create)
  [ -z "$changes" ] || git update-ref "refs/parked/$thread" "$changes"
  ignore_what_is_installed
  park_untracked "$thread"
  git reset -q --hard
}

unpark() {
  [ -z "$(tip "refs/parked/$1")" ] || git stash apply -q "refs/parked/$1" || true
  [ ! -f "$state/$1/untracked.tar" ] || tar --extract --file "$state/$1/untracked.tar"
  git update-ref -d "refs/parked/$1"
  rm -rf "${state:?}/$1"
}

switch_to() {
  if [ ! -f $state/thread ]; then
    # Files from before the first clone stay, as changes.
    git symbolic-ref HEAD "refs/heads/$branch"
    git reset -q "$1"
    git checkout-index -aq || true
  elif [ "$(cat $state/thread)" != "$branch" ]; then
    park
    git checkout -qf "$(cat "$state/$branch/head" 2>/dev/null || echo "$branch")" -- 2>/dev/null ||
      git checkout -qf -B "$branch" "$1"
    # What only that thread ignored has now come to light, and is still its own.
    park_untracked "$thread"
    unpark "$branch"
  fi
  echo "$branch" >$state/thread
}

commit_all() {
  ignore_what_is_installed
  nested=$(untracked | sed -n '\|/$|p')
  [ -z "$nested" ] || { echo "$nested is a repository of its own. Remove its .git, or ignore it" >&2; return 1; }
  git add -A || return
  { git diff --cached --quiet && [ ! -f .git/MERGE_HEAD ]; } || git commit -q -m "$1"
}

# With all committed, takes in what people have done on GitHub. It fails on a conflict, which it leaves in the files.
follow_github() {
  seen=$(tip "refs/remotes/origin/$branch")
  if [ -z "$seen" ] || { [ -n "$remote" ] && git merge-base --is-ancestor "$seen" "$remote"; }; then
    [ -z "$remote" ] || git merge -q --no-edit "$remote"
  else
    # They have rewritten or deleted the branch, so only what was never pushed is carried over.
    unpushed=$(git commit-tree -m Unpushed -p "$seen" 'HEAD^{tree}') &&
      git reset -q --hard "${remote:-$of_base}" &&
      git cherry-pick --no-commit "$unpushed"
  fi >&2
}

note_tip() {
  if [ -n "$2" ]; then git update-ref "refs/remotes/origin/$1" "$2"; else git update-ref -d "refs/remotes/origin/$1"; fi
}

check_out() {
  branch=$1 base=$2 of_base=$3 remote=$4
  note_tip "$base" "$of_base"
  git symbolic-ref refs/remotes/origin/HEAD "refs/remotes/origin/$base"
  switch_to "${remote:-$of_base}" >&2
  if [ "$(tip "refs/remotes/origin/$branch")" = "$remote" ]; then
    [ -n "$remote" ] || git merge -q --ff-only "$of_base" >&2 || true
  elif commit_all "Work in progress"; then
    # A conflict waits for `propose`, which can tell the agent of it.
    before=$(tip HEAD)
    if follow_github; then note_tip "$branch" "$remote"; else git reset -q --hard "$before"; fi
  fi
}

# Prints the commit to push.
propose() {
  branch=$1 of_base=$2 remote=$3 title=$4
  commit_all "$title"
  follow_github || conflict=yes
  note_tip "$branch" "$remote"
  [ -z "$conflict" ] || fail "The branch has changed on GitHub. Resolve the conflicts in the files, and call again"
  commit_all "$title"
  [ -n "$(git rev-list -1 HEAD "^$of_base")" ] || fail "Nothing has changed"
  unresolved=$(git diff --name-only --diff-filter=d -G'^<{7} HEAD' "${remote:-$of_base}...HEAD")
  [ -z "$unresolved" ] || fail "A conflict is still marked in $unresolved"
  git rev-parse HEAD
}

# Each takes a commit, and those that GitHub has.
outgoing() { printf '%s\n' "$1" "^$2" ${3:+"^$3"}; }
pack() { outgoing "$@" | git pack-objects -q --revs --stdout --thin; }
contents() { outgoing "$@" | git rev-list --objects --stdin | cut -c-40 | git cat-file --batch; }

# What a push would change, as a letter and a path on each line.
list_unpushed() {
  ignore_what_is_installed
  since=$(tip "refs/remotes/origin/$1")
  git diff --name-status --no-renames "${since:-$(git merge-base HEAD origin/HEAD)}" -- | tr '\t' ' '
  untracked | sed 's/^/A /'
}

# These two stand either side of restoring this run's files, to keep the threads of a run that has saved first.
set_rival_aside() {
  park
  mv .git /tmp/rival.git
}

take_rivals_threads() {
  rm -rf "/tmp/rival.git/trama/$1" /tmp/rival.git/trama/thread
  git fetch -q --update-shallow /tmp/rival.git "^$(git symbolic-ref -q HEAD || echo HEAD)" \
    '+refs/heads/*:refs/heads/*' '+refs/remotes/origin/trama/*:refs/remotes/origin/trama/*' "^refs/remotes/origin/$1"
  git fetch -q --update-shallow --prune /tmp/rival.git '+refs/parked/*:refs/parked/*' "^refs/parked/$1"
  rm -rf "${state:?}/trama"
  cp -R /tmp/rival.git/trama/. $state
}

# Of the commits whose message holds this text.
remove_what_was_added() {
  git log -z --format= --name-only --no-renames --diff-filter=A --fixed-strings --grep="$1" | xargs -0 rm -f --
}

stage_even_the_ignored() { git add -Af; }

# No process outlives a command, so any lock is stale.
[ ! -d .git ] || find .git -name objects -prune -o -name '*.lock' -exec rm -f {} +
"$@"
