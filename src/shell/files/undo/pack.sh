# Functions that print tar archives of files, for pack.rs. The arguments are paths without their leading slash. A line
# on standard error says what the host cannot do. A file that cannot be read is missing from the archive.
unset CDPATH TAR_OPTIONS POSIXLY_CORRECT
cd / || exit

# GNU tar is the only program on a minimal host that reads extended attributes. It gives them for each name of a file
# only if it does not look for hard links.
gnu_tar() {
  tar --xattrs --xattrs-include='*' --no-recursion --no-unquote --hard-dereference --numeric-owner "$@" 2>/dev/null
}

is_gnu() { gnu_tar --version >/dev/null; }

# Says whether the paths have attributes that cannot be kept, as far as other programs can tell.
look_for_attributes() {
  echo 'no attributes' >&2
  command -v tar >/dev/null || echo 'no tar' >&2
  if command -v getfattr >/dev/null; then
    found=$(getfattr -h -m "^(${wanted:-user|trusted|system|security.capability})" -- "$@" 2>/dev/null) ||
      [ "$wanted" ] || found=$(getfattr -hd -- "$@" 2>/dev/null | grep =)
  elif [ -z "$wanted" ]; then
    found=$(ls -ld -- "$@" 2>/dev/null | grep '^[^ ]*+ ')
  fi
  [ -z "$found" ] || echo 'has attributes' >&2
}

# Packs regular files.
pack_contents() {
  if is_gnu; then
    gnu_tar -cf - -- "$@"
  else
    look_for_attributes "$@"
    tar -cf - -- "$@" 2>/dev/null
  fi || :
}

# Packs the paths only if one of them has an attribute whose name starts with `$wanted`. To find that out, tar writes to
# /dev/null, for which it reads no content.
pack_attributes() {
  if found=$(gnu_tar -vvv -cf /dev/null -- "$@") || is_gnu; then
    case $found in *' x: '*" $wanted"*) gnu_tar -cf - -- "$@" || : ;; esac
  else
    look_for_attributes "$@"
  fi
}
