# Puts `$draft` in the place of `$path` without losing what others wrote to the old file, or what it carries beside its
# content. It needs the functions of write.sh.
#
# `$was` is what the task saw at `$path`: `nothing`, `link` or `file`. If it is empty, nothing is compared. A file also
# has `$was_mode` and `$was_owner`, and if its content was read, `$was_size` and `$was_sha1`.
backup= is_blind= capabilities=

# Ends the script with nothing changed, so that the task reads the path again.
outdated() {
  [ -z "$backup" ] || rm -f "$backup"
  printf 'outdated\0\0'
  exit 1
}

is_file() { [ -f "$path" ] && [ ! -h "$path" ]; }

has_acl() { ls -ld "$@" | grep -q '^[^ ]*+ '; }

cannot_keep() {
  [ "$was" != file ] || is_file || outdated
  echo "its $1 cannot be kept: $2" >&2
  exit 1
}

# Gives `$draft` the owner, the ACL, the extended attributes, the capabilities and the label of the old file, and then
# what the task asks for.
inherit() {
  [ -z "$kept" ] || chown -h "$kept" "$draft" 2>/dev/null || chown -h ":${kept#*:}" "$draft" 2>/dev/null
  # A change of owner takes capabilities away, so it cannot come later.
  [ -z "$owner" ] || chown -h -- "$owner" "$draft" || exit
  if is_file && [ "${draft%/*}" = "${path%/*}" ]; then
    copy_attributes
    [ ! -e /sys/fs/selinux/enforce ] || copy_label
  fi
  give_all_but_owner "$draft"
}

copy_attributes() {
  # The ACL comes only together with the old mode, which may show the new content to more users than the new mode does.
  wanted=mode,xattr
  [ -z "$was_mode" ] || [ "${mode#"${mode%%[1-7]*}"}" = "$was_mode" ] || has_acl "$path" "$draft" || wanted=xattr
  problem=$(LC_ALL=C cp --attributes-only "--preserve=$wanted" "$path" "$draft" 2>&1) && return
  case $problem in
    *attributes-only* | *'without xattr support'*) is_blind=yes ;;
    *)
      if [ ! -r "$path" ]; then
        ! has_acl "$path" || cannot_keep ACL 'this user may not read the file'
      # Some file systems have one label for all their files, and refuse to set even that.
      elif printf '%s\n' "$problem" | grep -qv security.selinux; then
        cannot_keep 'ACL and extended attributes' "$problem"
      fi
      ;;
  esac
}

copy_label() {
  old_label=$(stat -c %C "$path" 2>/dev/null) || return 0
  [ "$old_label" = "$(stat -c %C "$draft" 2>/dev/null)" ] || problem=$(chcon "$old_label" "$draft" 2>&1) ||
    cannot_keep 'SELinux label' "$problem"
}

back_up() {
  [ -f "$path" ] || return 0
  stem=$path.$$ time=$(date +%Y-%m-%d@%H:%M:%S)
  while [ -e "$stem.$time~" ]; do stem=${stem}0; done
  backup=$stem.$time~
  cp -pL "$path" "$backup" || { rm -f "$backup"; exit 1; }
  printf 'backup\0%s\0' "$backup"
}

# Runs the function `$1` if `$path` is still what the task saw. A file that was read is open on four descriptors
# meanwhile, because a shell cannot rewind one.
if_unchanged() {
  case $was in
    nothing) [ ! -e "$path" ] && [ ! -h "$path" ] ;;
    link) [ -h "$path" ] ;;
    file) is_file ;;
  esac || outdated
  if [ "$was_sha1" ]; then
    compare_and "$1" 6<"$path" 7<"$path" 8<"$path" 9<"$path" || outdated
  else
    [ "$was" != file ] || has_same_access || outdated
    "$1"
  fi
}

has_same_access() { [ "$(stat -c '%a %u:%g' "$path" 2>/dev/null)" = "$was_mode $was_owner" ]; }

compare_and() {
  # Another runbook waits here, and so does whoever else uses flock. A program that holds the lock for good is passed.
  flock -w 2 9 2>/dev/null
  has_same_access && [ "$(sha1sum <&9)" = "$was_sha1  -" ] || outdated
  [ ! -e /proc/self/fd/6 ] || [ "$path" -ef /proc/self/fd/6 ] || outdated
  "$1"
  return 0
}

# Looks at the old file again after it has lost its name, and rescues what was written to it since the comparison. Lines
# that were appended follow the new content. After any other write, that writer's content is put back.
rescue() {
  [ "$was_sha1" ] && [ "$(sha1sum <&8)" != "$was_sha1  -" ] || return 0
  if [ -e "$path" ] && [ "$(head -c "$was_size" <&7 | sha1sum)" = "$was_sha1  -" ]; then
    cat <&9 >>"$path" || exit
  else
    (umask 077 && cat <&6 >"$path") || exit
    chown "$was_owner" "$path" 2>/dev/null
    chmod "$was_mode" "$path" || exit
    outdated
  fi
}

remove() {
  rm -f "$path" || exit
  rescue
}

rename() {
  if [ "$was" = nothing ]; then
    # GNU's `mv -n` leaves no moment in which another file could appear.
    mv -n "$draft" "$path" 2>/dev/null
    [ -e "$draft" ] || { draft= && return; }
    [ ! -e "$path" ] && [ ! -h "$path" ] || outdated
  fi
  if [ -z "$in_place" ]; then
    put || exit
  elif [ ! -w "${path%/*}/" ] || ! put 2>/dev/null; then
    read_capabilities
    overwrite "$path" <"$draft" && rm -f "$draft" || exit
    is_blind=
    return
  fi
  rescue
}

read_capabilities() {
  capabilities=$(getcap "$path" 2>/dev/null)
  capabilities=${capabilities#"$path "}
}

# Writes standard input into the file `$1`, which thereby keeps all its attributes but for its capabilities.
overwrite() {
  cat >"$1" || exit
  adjust "$1"
  [ -z "$capabilities" ] || setcap "$capabilities" "$1" || cannot_keep capabilities '`setcap` failed'
}

# Like `give`, for a file whose mode this user may not be allowed to set.
adjust() (
  [ "$owner" ] || [ "$(stat -c %a "$1")" != "${mode#"${mode%%[1-7]*}"}" ] || mode=
  give "$1"
)

install() {
  if [ "$is_blind" ]; then install_blindly; else if_unchanged rename; fi
}

# BusyBox can neither see nor copy extended attributes, but they stay with an inode. So the draft stands in while the
# old inode gets the new content under another name, and readers still find a whole file at every moment. That cannot be
# done to a file which has other names or is in use.
install_blindly() {
  read_capabilities
  spare=$draft.old
  if [ "$(stat -c %h "$path")" != 1 ] || { [ ! -w "$path" ] && [ ! -O "$path" ]; } || stays_in_use "$path" ||
    ! ln "$path" "$spare" 2>/dev/null; then
    [ "$in_place" ] && [ "$(stat -c %d "$path")" != "$(stat -c %d "$draft")" ] || refuse_visible_attributes
    if_unchanged rename
    return
  fi
  if_unchanged rename
  [ "$is_blind" ] || return 0
  draft=$spare
  # This waits for those who opened the file just before the draft took its place.
  stays_in_use "$draft"
  # The new content must not be readable by those whom only the old mode allowed.
  chmod "$(printf %o $((0$mode | 0200)))" "$draft" 2>/dev/null
  { overwrite "$draft" <&9 && put && carry_over; } 9<"$path" || exit
}

# Appends what has been added to descriptor 9 since it was read.
carry_over() { [ ! -w "$path" ] || cat <&9 >>"$path"; }

stays_in_use() {
  for pause in 0.01 0.02 0.05 0.1 0.3 0.5; do
    is_in_use "$1" || return
    sleep "$pause"
  done
}

is_in_use() {
  for open in /proc/[0-9]*/fd/* /proc/[0-9]*/exe; do
    [ ! "$open" -ef "$1" ] || return 0
  done 2>/dev/null
  grep -qsF -- " $1" /proc/[0-9]*/maps
}

refuse_visible_attributes() {
  found=$capabilities$(getfattr -m '^(user|trusted|system|security.capability)' "$path" 2>/dev/null)
  [ "$found$(getfacl -s "$path" 2>/dev/null)" ] || has_acl "$path" || return 0
  cannot_keep 'ACL and extended attributes' 'it is in use, read-only or hard-linked, and the host lacks GNU cp'
}
