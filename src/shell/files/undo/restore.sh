# Unpacks the archive that restore.rs has made, and moves its members into place. It needs the functions of write.sh.
# The members at the top are named by numbers, in the order of the paths that they are for.
unset CDPATH TAR_OPTIONS
work= number=0
trap '[ -z "$work" ] || { cd / && chmod -R u+rwx "$work" && rm -rf "$work"; }' EXIT

# Unpacks standard input in a private directory under `$1`.
unpack() {
  work=$(mktemp -d "$1/.runbook-XXXXXXXX") && cd "$work" && mkdir tree || exit
  if tar --xattrs --acls --no-unquote --version >/dev/null 2>&1; then
    # The members must not inherit a default ACL. Unpacking an entry that has none removes it.
    tar --no-recursion -cf - tree | tar --acls -xf -
    tar --xattrs --xattrs-include='*' --delay-directory-restore --same-owner --numeric-owner -xpf - -C tree
  else
    tar --numeric-owner -xpf - -C tree
  fi || exit
  # The last member shows that the archive was not cut short.
  [ -e tree/end ] || exit
}

move_to() {
  for path; do
    draft=tree/$number number=$((number + 1))
    put || exit
  done
}
